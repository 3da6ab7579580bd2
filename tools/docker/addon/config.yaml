name: rtasr
slug: rtasr
version: "0.1.0"
description: Offline speech to text for the commands of your house
arch: [aarch64, amd64]
init: false
homeassistant_api: true
discovery: [wyoming]
map:
  - type: homeassistant_config  # for custom_sentences/en
    read_only: true
ports:
  10300/tcp: null  # only Home Assistant reaches it, unless you give it a port
options:
  wake_words: []
schema:
  wake_words: [str]
  fallback: str?
  threshold: float(0,1)?
