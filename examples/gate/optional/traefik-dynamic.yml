# Written by scripts/generate. A site's page in the dashboard has this filled in. Or change, in a copy:
#   127.0.0.1:8080         the issuer
#   SITE_KEY               the site's key
#   http://localhost:3000  the application's public origin
#   127.0.0.1:8000         the application
#
# Traefik in front of an application at 127.0.0.1:8000. This is for the file provider.
# Everyone is served, and an agent that proves itself is named to the application.
http:
  routers:
    # Traefik cannot fail open, so a request with no proof goes round the gate, and is not counted.
    people:
      rule: Host(`localhost`)
      middlewares: [notahuman-clear]
      service: app
    # The longer rule is tried first. Before Traefik 3, write HeadersRegexp.
    agents:
      rule: >-
        Host(`localhost`) && (HeaderRegexp(`Signature-Input`, `.`) || HeaderRegexp(`NotAHuman-Token`, `.`) ||
        HeaderRegexp(`NotAHuman-Pass`, `.`) || HeaderRegexp(`NotAHuman-Want`, `.`) ||
        HeaderRegexp(`Authorization`, `nhp_`) || HeaderRegexp(`Cookie`, `notahuman_pass_`))
      middlewares: [notahuman-clear, notahuman]
      service: app

  middlewares:
    notahuman-clear:
      headers:
        customRequestHeaders:
          # Traefik sets X-Forwarded-Uri and -Method. The gate would prefer these two, so a client must not send them.
          X-Original-Uri: ""
          X-Original-Method: ""
          # Some frameworks read _ as -.
          X-Agent-Id: ""
          X-Agent_Id: ""
          X_Agent-Id: ""
          X_Agent_Id: ""
          X-Agent-Name: ""
          X-Agent_Name: ""
          X_Agent-Name: ""
          X_Agent_Name: ""
          X-Agent-Method: ""
          X-Agent_Method: ""
          X_Agent-Method: ""
          X_Agent_Method: ""
          X-Agent-Domain: ""
          X-Agent_Domain: ""
          X_Agent-Domain: ""
          X_Agent_Domain: ""
    notahuman:
      forwardAuth:
        address: http://127.0.0.1:8080/api/v1/gate/SITE_KEY?origin=http://localhost:3000&action=access&mode=optional&passes=on&preflight=pass
        trustForwardHeader: false
        # From 3.6.9, add `maxResponseBodySize: 65536` to quiet a warning. An older Traefik would reject the whole file.
        # Drops the client's headers that match, then copies the gate's. Some frameworks read _ as -.
        authResponseHeadersRegex: (?i)^X[-_]Agent[-_]

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8000
