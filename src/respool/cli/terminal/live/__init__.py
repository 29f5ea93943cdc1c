"""The chat with a prompt that stays under the transcript.

The prompt has a thread, and so has the session's event stream. Both only put what happens into one inbox. The main
thread acts on it and renders all text, since only there can slow rendering be cut short.
"""
