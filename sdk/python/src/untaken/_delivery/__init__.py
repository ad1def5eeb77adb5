"""Gets spans and payloads to the endpoint without ever holding up the agent."""
