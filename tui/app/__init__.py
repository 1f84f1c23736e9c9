"""The Textual app. `app` composes it, `session` holds its state, and `actions` lists its keys."""
