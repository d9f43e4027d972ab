import base64
import datetime
import json
import sys

import requests
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from http_message_signatures import HTTPMessageSigner, HTTPSignatureKeyResolver, algorithms

given = json.loads(sys.argv[1])
challenge = given["challenge"]


class Keys(HTTPSignatureKeyResolver):
    def resolve_private_key(self, key_id):
        return Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(given["jwk"]["d"] + "="))


request = requests.Request(
    "POST",
    challenge["verify_url"],
    headers={"Signature-Agent": f'"{given["directory"]}"'},
    json={"challenge_id": challenge["challenge_id"]},
).prepare()
HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=Keys()).sign(
    request,
    key_id=given["jwk"]["kid"],
    expires=datetime.datetime.now() + datetime.timedelta(minutes=1),
    nonce=challenge["nonce"],
    tag="web-bot-auth",
    covered_component_ids=("@method", "@authority", "@target-uri", "signature-agent"),
)
print(requests.Session().send(request).text)
