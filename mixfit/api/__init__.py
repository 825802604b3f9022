"""The Python front end: pandas objects in, and results that plot, save and display."""
