//! Who may use each route and each form, and the audit entry that it leaves.

/// A line is a method and a path, who may call it, the entry or `-`, and any body. `{name}` is one of `route_things`.
///
/// A status in place of the entry is what an admitted caller gets here, as its success needs a server of its own.
/// `with_mail` sends it to a replica that has a mail server. What erases its organisation comes last.
/// `anyone` needs no account, and `account` no organisation. `person` is an owner who is not an API key.
pub const RULES: &str = r#"
GET    /api/v1/me                                       account -
PATCH  /api/v1/me                                       account account.updated {"display_name":"Ann"}
POST   /auth/v1/signup                                  anyone  account.created {"email":"{new_email}","password":"{password}"}
POST   /auth/v1/token?grant_type=password               anyone  account.signed_in {"email":"{known_email}","password":"{password}"}
GET    /auth/v1/user                                    account -
PUT    /auth/v1/user                                    account account.password_changed {"password":"another password"}
POST   /auth/v1/logout                                  account account.signed_out
POST   /auth/v1/recover?with_mail                       anyone  account.password_reset_requested {"email":"{known_email}"}
PUT    /auth/v1/user?with_mail                          account account.email_change_requested {"email":"{new_email}"}
POST   /auth/v1/resend?with_mail                        anyone  - {"type":"signup","email":"{new_email}"}
POST   /auth/v1/verify                                  anyone  account.created {"type":"signup","token_hash":"{signup_link}"}
POST   /auth/v1/verify                                  anyone  account.signed_in {"type":"recovery","token_hash":"{recovery_link}"}
POST   /auth/v1/verify                                  anyone  account.email_changed {"type":"email_change","token_hash":"{email_change_link}"}
POST   /auth/v1/factors                                 account - {"factor_type":"totp"}
POST   /auth/v1/factors/{factor_id}/challenge           account -
POST   /auth/v1/factors/{factor_id}/verify              account account.second_factor_added {"code":"{first_code}"}
DELETE /auth/v1/factors/{factor_id}?{with_factor}       account account.second_factor_removed
GET    /api/v1/me/sessions                              account -
DELETE /api/v1/me/sessions/{session_id}                 account account.signed_out
POST   /api/v1/me/export                                account account.exported
DELETE /api/v1/me                                       account account.erased

POST   /api/v1/organizations/{organization_id}/export   person  organization.exported
GET    /api/v1/organizations                            account -
POST   /api/v1/organizations                            account organization.created {"name":"Acme"}
POST   /api/v1/invitations/accept                       account member.joined {"token":"{my_invitation}"}
GET    /api/v1/organizations/{organization_id}          viewer  -
PATCH  /api/v1/organizations/{organization_id}          owner   organization.updated {"name":"Acme Ltd"}
GET    /api/v1/organizations/{organization_id}/members  viewer  -
PATCH  /api/v1/organizations/{organization_id}/members/{user_id} owner member.updated {"role":"editor"}
DELETE /api/v1/organizations/{organization_id}/members/{user_id} owner member.removed
GET    /api/v1/organizations/{organization_id}/invitations owner -
POST   /api/v1/organizations/{organization_id}/invitations person invitation.created {"email":"{new_email}","role":"viewer"}
DELETE /api/v1/organizations/{organization_id}/invitations/{invitation_id} owner invitation.deleted
GET    /api/v1/api-keys                                 owner   -
POST   /api/v1/api-keys                                 person  api_key.created {"name":"CI","role":"viewer"}
DELETE /api/v1/api-keys/{api_key_id}                    owner   api_key.deleted
GET    /api/v1/audit                                    viewer  -
GET    /api/v1/events?kind=all                          viewer  -
GET    /api/v1/dashboard                                viewer  -

GET    /api/v1/sites                                    viewer  -
POST   /api/v1/sites                                    editor  site.created {"name":"Shop","origins":["shop.example"]}
GET    /api/v1/sites/{site_id}                          viewer  -
PATCH  /api/v1/sites/{site_id}                          editor  site.updated {"name":"Teapots"}
DELETE /api/v1/sites/{site_id}                          editor  site.deleted
POST   /api/v1/sites/{site_id}/disable                  editor  site.disabled
POST   /api/v1/sites/{site_id}/enable                   editor  site.enabled
POST   /api/v1/sites/{site_id}/secret                   editor  site.secret_rotated
POST   /api/v1/sites/{site_id}/transfer                 person  site.transferred {"organization_id":"{my_id}"}
GET    /api/v1/sites/{site_id}/usage                    viewer  -
POST   /api/v1/sites/{site_id}/policy/preview           viewer  - {"policy":{"default":"deny"}}

GET    /api/v1/agents                                   viewer  -
POST   /api/v1/agents                                   editor  agent.created {"name":"Nova"}
GET    /api/v1/agents/{agent_id}                        viewer  -
PATCH  /api/v1/agents/{agent_id}                        editor  agent.updated {"name":"Vega"}
DELETE /api/v1/agents/{agent_id}                        editor  agent.deleted
POST   /api/v1/agents/{agent_id}/disable                editor  agent.disabled
POST   /api/v1/agents/{agent_id}/enable                 editor  agent.enabled
POST   /api/v1/agents/{agent_id}/revoke                 editor  agent.revoked
POST   /api/v1/agents/{agent_id}/transfer               person  agent.transferred {"organization_id":"{my_id}"}
GET    /api/v1/agents/{agent_id}/keys                   viewer  -
POST   /api/v1/agents/{agent_id}/keys                   editor  key.added {"public_key":"{public_key}"}
POST   /api/v1/agents/{agent_id}/keys/{key_id}/revoke   editor  key.revoked
POST   /api/v1/agents/{agent_id}/keys/{key_id}/challenge editor key.challenge_renewed
POST   /api/v1/agents/{agent_id}/registration-tokens    editor  registration_token.created
DELETE /api/v1/agents/{agent_id}/registration-tokens    editor  registration_token.voided
POST   /api/v1/registration/keys                        token   key.added {"public_key":"{public_key}"}

GET    /api/v1/agents/{agent_id}/trusts                 viewer  -
POST   /api/v1/agents/{agent_id}/trusts                 owner   trust.created {"issuer":"{platform}","subject":"repo:acme/*"}
DELETE /api/v1/agents/{agent_id}/trusts/{trust_id}      owner   trust.deleted
GET    /api/v1/domains                                  viewer  -
POST   /api/v1/domains                                  owner   domain.created {"domain":"{new_domain}"}
GET    /api/v1/domains/{domain}                         viewer  -
POST   /api/v1/domains/{domain}/check                   owner   409
DELETE /api/v1/domains/{domain}                         owner   domain.deleted

GET    /api/v1/webhooks                                 owner   -
POST   /api/v1/webhooks                                 owner   webhook.created {"url":"{receiver}","types":["quota.*"]}
GET    /api/v1/webhooks/{webhook_id}                    owner   -
PATCH  /api/v1/webhooks/{webhook_id}                    owner   webhook.updated {"url":"{receiver}/2"}
DELETE /api/v1/webhooks/{webhook_id}                    owner   webhook.deleted
POST   /api/v1/webhooks/{webhook_id}/enable             owner   webhook.enabled
POST   /api/v1/webhooks/{webhook_id}/disable            owner   webhook.disabled
POST   /api/v1/webhooks/{webhook_id}/test               owner   webhook.tested
GET    /api/v1/webhooks/{webhook_id}/deliveries         owner   -
POST   /api/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/resend owner webhook.resent

GET    /signin                                          anyone  -
POST   /signin                                          anyone  account.signed_in email={known_email}&password={password}
GET    /signup                                          anyone  -
POST   /signup                                          anyone  account.created email={new_email}&password={password}
GET    /confirmed                                       anyone  -
GET    /reference                                       anyone  -
GET    /assets/{name}                                   anyone  -
GET    /invitation?token={invitation_token}             anyone  -
POST   /invitation?token={my_invitation}                account member.joined
GET    /account                                         account -
POST   /account                                         account account.updated do=profile&display_name=Ann
POST   /account                                         account account.password_changed do=password&current_password={password}&password=12345678&again=12345678
POST   /account                                         account account.signed_out do=leave
POST   /account                                         account account.signed_out do=leave-everywhere
POST   /account                                         account account.signed_out do=end&session={session_id}
POST   /account?with_mail                               account account.email_change_requested do=address&email={new_email}&current_password={password}
POST   /account                                         account 404 do=connect
POST   /account                                         account account.company_disconnected do=disconnect
GET    /account/second-factor                           account -
POST   /account/second-factor                           account - do=begin
POST   /account/second-factor                           account account.second_factor_added do=finish&code={first_code}
POST   /account/second-factor?{with_factor}             account account.recovery_codes_replaced do=replace
POST   /account/second-factor?{with_factor}             account account.second_factor_removed do=remove
GET    /account/erase                                   account -
POST   /account/erase                                   account account.exported do=export
POST   /account/erase                                   account account.erased do=erase&name={my_email}
GET    /recover                                         anyone  -
POST   /recover?with_mail                               anyone  account.password_reset_requested email={known_email}
GET    /confirm?token_hash={signup_link}                anyone  -
POST   /confirm                                         anyone  account.created token_hash={signup_link}&password={password}
POST   /confirm                                         anyone  account.password_changed token_hash={recovery_link}&password={password}
GET    /signin/company                                  anyone  404
GET    /signin/company/callback                         anyone  400
GET    /organizations                                   account -
POST   /organizations                                   account organization.created do=create&name=Acme
POST   /organizations                                   account - do=open&organization_id={my_id}
POST   /organizations                                   account member.removed do=quit&organization_id={joined_organization}

GET    /                                                viewer  -
GET    /events?kind=all                                 viewer  -
GET    /events.csv?kind=all                             viewer  -
POST   /events                                          editor  site.updated do=block&site={site_id}&agent=agent_a_0000
GET    /visitor?id=agent_a_0000                         viewer  -
POST   /visitor?id=agent_a_0000                         editor  site.updated do=block&site={site_id}&agent=agent_a_0000
GET    /playground                                      editor  -
POST   /playground                                      editor  site.created do=add-site
POST   /playground?{playground_agent}                   editor  registration_token.created do=invite
GET    /sites                                           viewer  -
POST   /sites                                           editor  site.created name=Shop&origins=shop.example
GET    /sites/{site_id}                                 viewer  -
POST   /sites/{site_id}                                 editor  site.updated do=save&name=Shop&origins=https://shop.example
POST   /sites/{site_id}                                 editor  site.updated do=unblock&site={site_id}&agent=agent_a_0000
POST   /sites/{site_id}                                 editor  site.disabled do=disable
POST   /sites/{site_id}                                 editor  site.enabled do=enable
POST   /sites/{site_id}                                 editor  site.released do=release
POST   /sites/{site_id}                                 editor  site.secret_rotated do=rotate&keep_old_for=0
POST   /sites/{site_id}                                 editor  site.deleted do=delete
POST   /sites/{site_id}                                 person  site.transferred do=transfer&organization_id={my_id}
GET    /sites/{site_id}/policy                          editor  -
POST   /sites/{site_id}/policy                          editor  - do=add&default=deny
POST   /sites/{site_id}/policy                          editor  - do=check&default=deny
POST   /sites/{site_id}/policy                          editor  site.updated do=save&default=deny&{policy_form}
GET    /agents                                          viewer  -
POST   /agents                                          editor  agent.created name=Nova
GET    /agents/{agent_id}                               viewer  -
POST   /agents/{agent_id}                               editor  agent.updated do=save&name=Nova
POST   /agents/{agent_id}                               editor  agent.disabled do=disable
POST   /agents/{agent_id}                               editor  agent.enabled do=enable
POST   /agents/{agent_id}                               editor  agent.released do=release
POST   /agents/{agent_id}                               editor  agent.revoked do=revoke
POST   /agents/{agent_id}                               editor  agent.deleted do=delete
POST   /agents/{agent_id}                               person  agent.transferred do=transfer&organization_id={my_id}
POST   /agents/{agent_id}                               editor  registration_token.created do=invite
POST   /agents/{agent_id}                               editor  registration_token.voided do=void
POST   /agents/{agent_id}                               editor  key.added do=add-key&public_key={public_key}
POST   /agents/{agent_id}                               editor  key.challenge_renewed do=renew-challenge&key_id={key_id}
POST   /agents/{agent_id}                               editor  key.revoked do=revoke-key&key_id={key_id}
POST   /agents/{agent_id}                               editor  agent.updated do=publish
POST   /agents/{agent_id}                               editor  agent.updated do=unpublish
POST   /agents/{agent_id}                               editor  agent.updated do=set-domain&domain=
POST   /agents/{agent_id}                               owner   trust.created do=add-trust&issuer={platform}&subject=repo:acme/*
POST   /agents/{agent_id}                               owner   trust.deleted do=delete-trust&trust_id={trust_id}
GET    /domains                                         viewer  -
POST   /domains                                         owner   domain.created do=add&domain={new_domain}
POST   /domains                                         owner   409 do=check&domain={domain}
POST   /domains                                         owner   domain.deleted do=delete&domain={domain}

GET    /team                                            viewer  -
POST   /team                                            person  invitation.created do=invite&email={new_email}&role=viewer
POST   /team                                            person  invitation.deleted do=withdraw&invitation_id={invitation_id}
POST   /team                                            person  member.updated do=role&user_id={user_id}&new_role=editor
POST   /team                                            person  member.removed do=remove&user_id={user_id}
POST   /team                                            person  organization.updated do=save&{name_form}
POST   /team                                            person  organization.updated do=waive-factor
GET    /team/keys                                       person  -
POST   /team/keys                                       person  api_key.created do=create&name=CI&role=viewer&days=30
POST   /team/keys                                       person  api_key.deleted do=delete&api_key_id={api_key_id}
GET    /team/webhooks                                   owner   -
POST   /team/webhooks                                   owner   webhook.created url={receiver}&types=quota.*
GET    /team/webhooks/{webhook_id}                      owner   -
POST   /team/webhooks/{webhook_id}                      owner   webhook.updated do=save&url={receiver}&types=quota.*
POST   /team/webhooks/{webhook_id}                      owner   webhook.tested do=test
POST   /team/webhooks/{webhook_id}                      owner   webhook.resent do=resend&delivery_id={delivery_id}
POST   /team/webhooks/{webhook_id}                      owner   webhook.enabled do=enable
POST   /team/webhooks/{webhook_id}                      owner   webhook.disabled do=disable
POST   /team/webhooks/{webhook_id}                      owner   webhook.deleted do=delete
GET    /audit                                           viewer  -
GET    /audit.csv                                       viewer  -
GET    /audit/{entry_id}                                viewer  -
POST   /audit/{entry_id}                                editor  site.updated do=restore&{restore_form}
GET    /organization/erase                              person  -
POST   /organization/erase                              person  organization.exported do=export
POST   /organization/erase                              person  organization.erased do=erase&name={organization_name}
DELETE /api/v1/organizations/{organization_id}          person  organization.erased
"#;

/// Buttons that work only in a state which the table does not set up, and that other tests press.
pub const TESTED_ELSEWHERE: &[&str] = &["require-factor"];
