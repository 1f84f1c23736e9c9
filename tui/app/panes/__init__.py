"""The four panes of the main screen, and the pane that displays a page."""
