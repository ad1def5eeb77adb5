"""Delivers spans and payloads to the endpoint in the background, so that the agent never waits for the network."""
