"""The edits that turn a history into what is sent, and a form's text."""
