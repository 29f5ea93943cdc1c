"""The page: its files, signing in, and the routes that only it uses. Those, under /web, are not a public API."""
