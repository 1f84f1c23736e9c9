"""The user interfaces: the terminal app and the command line. All computation is in the engine."""
