"""The result contract, and its text, HTML and JSON forms."""
