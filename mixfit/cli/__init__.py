"""The command-line front end. It imports the pipeline lazily, so that `--help` is quick."""
