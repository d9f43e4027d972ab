apiVersion: v2
name: notahuman
description: A reverse CAPTCHA. A site asks which agent this is, and the agent proves it.
type: application
version: 0.1.0
appVersion: 0.1.0
# For the preStop sleep action: the image has no shell to sleep in.
kubeVersion: ">=1.30.0-0"
