# Written by scripts/generate. A site's page in the dashboard has this filled in. Or change, in a copy:
#   127.0.0.1:8080         the issuer
#   SITE_KEY               the site's key
#   http://localhost:3000  the application's public origin
#   127.0.0.1:8000         the application
#
# Traefik in front of an application at 127.0.0.1:8000. This is for the file provider.
http:
  routers:
    app:
      rule: Host(`localhost`)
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
          X-Agent-Domain: ""
          X-Agent_Domain: ""
          X_Agent-Domain: ""
          X_Agent_Domain: ""
    notahuman:
      forwardAuth:
        address: http://127.0.0.1:8080/api/v1/gate/SITE_KEY?origin=http://localhost:3000&action=access&mode=require&passes=on&preflight=pass
        trustForwardHeader: false
        # From 3.6.9, add `maxResponseBodySize: 65536` to quiet a warning. An older Traefik would reject the whole file.
        # Drops the client's headers that match, then copies the gate's. Some frameworks read _ as -.
        authResponseHeadersRegex: (?i)^X[-_]Agent[-_]

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8000
