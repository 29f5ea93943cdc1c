"""The bridge to chat apps. It knows no platform: `platforms` has a translation for each."""
