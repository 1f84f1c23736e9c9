"""The widgets from which the screens are built: a scrolling document, the bars and a line editor."""
