"""One module for each chat app, which translates between its library and `chat.platform`."""
