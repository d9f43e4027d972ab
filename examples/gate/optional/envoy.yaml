# Written by scripts/generate. A site's page in the dashboard has this filled in. Or change, in a copy:
#   127.0.0.1:8080         the issuer
#   SITE_KEY               the site's key
#   http://localhost:3000  the application's public origin
#   127.0.0.1:8000         the application
#
# Envoy in front of an application at 127.0.0.1:8000.
# Everyone is served, and an agent that proves itself is named to the application.
bootstrap_extensions:
  - name: internal
    typed_config: {"@type": type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener}
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 3000}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: app
                use_remote_address: true
                # Without this, a path with /../ could lead a proxy before the issuer away from the gate.
                normalize_path: true
                # Some frameworks read _ as -.
                common_http_protocol_options: {headers_with_underscores_action: DROP_HEADER}
                route_config:
                  virtual_hosts:
                    - {name: app, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app}}]}
                http_filters:
                  - name: clear
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        request_mutations: [{remove: x-agent-id}, {remove: x-agent-name}, {remove: x-agent-method}, {remove: x-agent-domain}]
                  - name: notahuman
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      # While the issuer is down, everyone is anonymous.
                      failure_mode_allow: true
                      # A signature may cover any header.
                      allowed_headers: {patterns: [{safe_regex: {regex: ".*"}}]}
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:8080", cluster: gate, timeout: 3s}
                        path_prefix: /api/v1/gate/SITE_KEY/http/localhost:3000/access/mode=optional,passes=on,preflight=pass
                        authorization_response:
                          allowed_upstream_headers: {patterns: [{prefix: x-agent-}]}
                          allowed_client_headers_on_success: {patterns: [{prefix: ratelimit}]}
                  - name: router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    # ext_authz sends the application's Host. This gives it the issuer's, by which an ingress routes.
    - name: gate
      internal_listener: {}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: gate
                route_config:
                  virtual_hosts:
                    - name: gate
                      domains: ["*"]
                      routes: [{match: {prefix: /}, route: {cluster: notahuman, host_rewrite_literal: "127.0.0.1:8080"}}]
                http_filters:
                  - name: router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
    - name: gate
      load_assignment:
        cluster_name: gate
        endpoints: [{lb_endpoints: [{endpoint: {address: {envoy_internal_address: {server_listener_name: gate}}}}]}]
    - name: app
      load_assignment:
        cluster_name: app
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}}]}]
    - name: notahuman
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: notahuman
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}}]}]
