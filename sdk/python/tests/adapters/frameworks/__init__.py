"""The same small agent on each framework. Each is a module, so that a replay's child imports only its own."""
