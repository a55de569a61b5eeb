"""The web pages: HTML from the server, and plain JavaScript modules that call the API."""
