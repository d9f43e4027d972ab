"""An agent that calls an API behind the gate."""

import sys

from notahuman import Agent

response = Agent.load().fetch(sys.argv[1] if len(sys.argv) > 1 else "http://localhost:3000/forecast")
print(response.raise_for_status().text)
