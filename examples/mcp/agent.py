"""MCP's own Python client. It calls the server now, and again for each line that you type."""

import asyncio
import os
import sys

from mcp import Client
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import ClientCredentialsAuth

url = sys.argv[1] if len(sys.argv) > 1 else "http://localhost:3000/mcp"
client_id, key = os.environ["CLIENT_ID"], os.environ["CLIENT_PEM"]
signer = SignedJWTParameters(issuer=client_id, subject=client_id, signing_key=key, signing_algorithm="EdDSA")
auth = ClientCredentialsAuth(
    url,
    issuer=os.environ["OAUTH_ISSUER"],
    client_id=client_id,
    assertion_provider=signer.create_assertion_provider(),
    scopes=["access"],
)


async def main() -> None:
    async with Client(url, auth=auth) as client:
        while True:
            print((await client.call_tool("greet")).content[0].text, flush=True)
            if not await asyncio.to_thread(sys.stdin.readline):
                return


asyncio.run(main())
