"""From a path or a stream to blocks of text, or to a table of typed cells."""
