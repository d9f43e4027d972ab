# Written by scripts/generate. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.notahuman.dev
spec:
  group: notahuman.dev
  names:
    categories:
    - notahuman
    kind: Site
    plural: sites
    singular: site
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.id
      name: Id
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A site that asks agents to prove themselves. Its keys and its secret are put in
          a Secret.
        properties:
          spec:
            properties:
              displayName:
                description: The name that people see. By default, the resource's.
                maxLength: 80
                minLength: 1
                nullable: true
                type: string
              organization:
                description: >-
                  The id or name of an organisation in which the controller's account is an
                  editor. By default, that account's own.
                nullable: true
                type: string
              origins:
                description: Where the site is served, such as https://shop.example or *.shop.example.
                items:
                  type: string
                maxItems: 50
                minItems: 1
                type: array
              policy:
                description: Which agents are admitted. By default, all.
                nullable: true
                properties:
                  default:
                    description: Decides when no rule matches.
                    enum:
                    - allow
                    - deny
                    type: string
                  hostedAgents:
                    description: >-
                      Accept a signed visit from a hosted agent, which does not sign the challenge's
                      nonce.
                    nullable: true
                    type: boolean
                  oauth:
                    description: Give passes to OAuth and MCP clients.
                    nullable: true
                    type: boolean
                  passTtl:
                    description: "Seconds that a pass lives: 900 by default, and 0 for no passes."
                    format: uint32
                    maximum: 3600.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  rules:
                    description: The first rule whose lists all match decides. A missing list matches everything.
                    items:
                      properties:
                        actions:
                          items:
                            type: string
                          nullable: true
                          type: array
                        agents:
                          description: Agents' ids, or the URLs of key directories.
                          items:
                            type: string
                          nullable: true
                          type: array
                        domains:
                          description: Proven domains, such as acme.example and *.acme.example.
                          items:
                            type: string
                          nullable: true
                          type: array
                        effect:
                          enum:
                          - allow
                          - deny
                          type: string
                        methods:
                          items:
                            type: string
                          nullable: true
                          type: array
                        note:
                          description: What the rule is for.
                          maxLength: 200
                          nullable: true
                          type: string
                        quota:
                          description: How many proofs and gate requests an allow rule admits.
                          nullable: true
                          properties:
                            per:
                              enum:
                              - minute
                              - hour
                              - day
                              type: string
                            requests:
                              format: uint32
                              minimum: 1.0
                              type: integer
                            shared:
                              description: One count for all of the rule's agents together. Otherwise each has its own.
                              nullable: true
                              type: boolean
                          required:
                          - per
                          - requests
                          type: object
                      required:
                      - effect
                      type: object
                    nullable: true
                    type: array
                required:
                - default
                type: object
              secretName:
                description: The Secret to make. By default, it has the resource's name.
                nullable: true
                type: string
            required:
            - origins
            type: object
          status:
            description: What the controller has made of the resource.
            nullable: true
            properties:
              account:
                description: The id of the account that made it.
                nullable: true
                type: string
              conditions:
                default: []
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              id:
                description: Its id in the registry.
                nullable: true
                type: string
              organization:
                description: The id of the organisation that has it, unless that is the account's own.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Site
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agents.notahuman.dev
spec:
  group: notahuman.dev
  names:
    categories:
    - notahuman
    kind: Agent
    plural: agents
    singular: agent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.id
      name: Id
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A registered agent. Its identity file is put in a Secret, for its pods to
          mount, unless it names their service account.
        properties:
          spec:
            properties:
              description:
                maxLength: 500
                nullable: true
                type: string
              displayName:
                description: The name that sites see. By default, the resource's.
                maxLength: 80
                minLength: 1
                nullable: true
                type: string
              domain:
                description: One of the organisation's proven domains.
                maxLength: 253
                nullable: true
                type: string
              organization:
                description: >-
                  The id or name of an organisation in which the controller's account is an
                  editor. By default, that account's own.
                nullable: true
                type: string
              published:
                description: Serve its keys at /a/ID, so that other deployments can verify it.
                nullable: true
                type: boolean
              secretName:
                description: The Secret to make. By default, it has the resource's name.
                nullable: true
                type: string
              serviceAccountName:
                description: >-
                  A service account of this namespace. Its pods become the agent with a projected
                  token, and no Secret is made.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              website:
                maxLength: 300
                nullable: true
                type: string
            type: object
          status:
            description: What the controller has made of the resource.
            nullable: true
            properties:
              account:
                description: The id of the account that made it.
                nullable: true
                type: string
              conditions:
                default: []
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              id:
                description: Its id in the registry.
                nullable: true
                type: string
              organization:
                description: The id of the organisation that has it, unless that is the account's own.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Agent
        type: object
    served: true
    storage: true
    subresources:
      status: {}
