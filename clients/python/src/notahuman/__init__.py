"""Prove which agent you are, or ask which agent is calling."""

from ._agent import Agent, AsyncAgent
from ._gate import Denied, Head
from ._proof import sign_proof, signature_base
from ._signed_request import DirectoryResponse
from ._site import AsyncSite, Site
from ._wire import NotAHumanError, Proved, Verified

__all__ = [
    "Agent",
    "AsyncAgent",
    "AsyncSite",
    "Denied",
    "DirectoryResponse",
    "Head",
    "NotAHumanError",
    "Proved",
    "Site",
    "Verified",
    "sign_proof",
    "signature_base",
]
