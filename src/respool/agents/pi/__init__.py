"""Pi, driven through `pi --mode rpc`."""
