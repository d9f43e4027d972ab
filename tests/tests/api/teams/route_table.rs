//! Every route and form, as every kind of caller. The routes come from the router, so one with no rule fails this.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};

use futures_util::{StreamExt, stream};
use notahuman_dev_stores::free_port;
use notahuman_tests::{Account, Client, Deployment, Layout, Replica, Reply, text};
use reqwest::Method;
use serde_json::Value;

use super::{
    Team,
    receiver::Receiver,
    route_rules::{RULES, TESTED_ELSEWHERE},
    route_things::{SECRET_PATH, Things, from_browser, is_the_teams, placeholders},
};

/// The rules are dealt out to this many organisations, so that none reaches a limit.
const TEAMS: usize = 16;
const ROLES: [&str; 3] = ["viewer", "editor", "owner"];

#[derive(Debug, Clone, Copy)]
struct Rule {
    method: &'static str,
    target: &'static str,
    needs: &'static str,
    entry: Option<&'static str>,
    refusal: Option<u16>,
    body: &'static str,
}

impl Rule {
    fn all() -> Vec<Self> {
        let parse = |line: &'static str| {
            let mut words = line.split_whitespace();
            let [method, target, needs, entry] = std::array::from_fn(|_| words.next().unwrap());
            let body = words.next().map_or("", |first| &line[line.rfind(first).unwrap()..]);
            Self {
                method,
                target,
                needs,
                entry: Some(entry).filter(|entry| entry.contains('.')),
                refusal: entry.parse().ok(),
                body,
            }
        };
        RULES.lines().filter(|line| !line.is_empty()).map(parse).collect()
    }

    fn path(&self) -> &'static str {
        self.target.split('?').next().unwrap()
    }

    fn is_page(&self) -> bool {
        !self.target.starts_with("/api/") && !self.target.starts_with("/auth/")
    }

    fn names_the_teams_own(&self) -> bool {
        placeholders(self.target).chain(placeholders(self.body)).any(is_the_teams)
    }
}

/// The methods and paths of the management service, and those of any other that take a session.
async fn routes(deployment: &Deployment) -> BTreeSet<(String, String)> {
    // A router shows its paths only when it is printed, and a path's methods only when it refuses another.
    let router = format!("{:?}", axum::Router::from(notahuman_management_service::routes(true).without_cors));
    let mut routes = BTreeSet::new();
    for path in
        router.split('"').filter(|text| text.starts_with('/') && !text.contains("__private__")).collect::<BTreeSet<_>>()
    {
        let refusal = Reply::to(deployment.client().request(Method::TRACE, &path.replace(['{', '}'], ""))).await;
        let methods = refusal.header("allow").split(',').filter(|method| !["HEAD", ""].contains(method));
        routes.extend(methods.map(|method| (method.to_owned(), path.to_owned())));
    }
    for (path, operations) in notahuman_server::openapi::document()["paths"].as_object().unwrap() {
        let guarded = operations
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, operation)| operation["security"][0].get("session").is_some());
        routes.extend(guarded.map(|(method, _)| (method.to_uppercase(), path.clone())));
    }
    routes
}

/// One request, and the audit entry that it should have left.
struct Trial {
    what: String,
    reply: Reply,
    entry: Option<&'static str>,
    /// The `type` of that entry's actor, if it is a member or a key.
    actor: Option<&'static str>,
}

struct Cast<'a> {
    deployment: &'a Deployment,
    receiver: &'a str,
    with_mail: &'a Client,
    team: Team,
    members: Vec<Account>,
    keys: Vec<Client>,
    outsider: Team,
    outside_key: Client,
    /// A site and an agent that have events, for the routes that only read.
    with_history: HashMap<String, String>,
    trials: Vec<Trial>,
}

impl<'a> Cast<'a> {
    async fn new(deployment: &'a Deployment, receiver: &'a str, with_mail: &'a Client) -> Self {
        let (team, outsider) = (Team::new(deployment).await, Team::new(deployment).await);
        let (mut members, mut keys) = (Vec::new(), Vec::new());
        for role in ROLES {
            members.push(team.member(deployment, role).await);
            keys.push(team.key(role).await.1);
        }
        let (site, agent) = tokio::join!(team.founder.site(), team.founder.agent());
        agent.token(&site).await;
        team.founder.events(&format!("site_id={}", site.id), 1).await;
        let with_history = [("site_id".to_owned(), site.id), ("agent_id".to_owned(), agent.id)].into();
        let outside_key = outsider.key("owner").await.1;
        Self {
            deployment,
            receiver,
            with_mail,
            team,
            members,
            keys,
            outsider,
            outside_key,
            with_history,
            trials: Vec::new(),
        }
    }

    fn things<'b>(&'b self, rule: Rule, caller: Option<&'b Account>) -> Things<'b> {
        let made = if rule.method == "GET" { self.with_history.clone() } else { HashMap::new() };
        Things {
            deployment: self.deployment,
            team: &self.team,
            receiver: self.receiver,
            with_mail: self.with_mail,
            caller,
            made,
        }
    }

    async fn send(rule: Rule, things: &mut Things<'_>, client: &Client) -> Reply {
        let (method, path, body) =
            (rule.method.parse().unwrap(), things.fill(rule.target).await, things.fill(rule.body).await);
        let (bearer, mut client) = (things.made.get("bearer").cloned().or(client.bearer.clone()), client.clone());
        if rule.target.ends_with("?with_mail") {
            client = things.with_mail.elsewhere();
        }
        client.bearer = bearer;
        let request = match rule.is_page() {
            true => from_browser(&client, method, &path).header("content-type", "application/x-www-form-urlencoded"),
            false => client.request(method, &path).header("content-type", "application/json"),
        };
        Reply::to(request.body(body)).await
    }

    /// The callers that must be refused, each with its status.
    fn refused(&self, rule: Rule) -> Vec<(String, Client, u16)> {
        let stranger = ("a stranger".to_owned(), self.deployment.client(), 401);
        let keys = ROLES.iter().zip(&self.keys).map(|(role, key)| (format!("a key of {role}"), key.clone(), 403));
        let least = match rule.needs {
            "anyone" => return Vec::new(),
            "token" => return vec![stranger, ("an owner".to_owned(), self.members[2].api.clone(), 401)],
            "account" => return keys.chain([stranger]).collect(),
            "person" => 2,
            role => ROLES.iter().position(|known| *known == role).unwrap(),
        };
        let members =
            ROLES.iter().zip(&self.members).map(|(role, member)| (format!("a {role}"), member.api.clone(), 403));
        let takes_keys = !rule.is_page() && rule.needs != "person";
        let mut refused: Vec<_> = members.take(least).chain(keys.take(if takes_keys { least } else { 3 })).collect();
        let (outsider, unknown) = (&self.outsider.founder.api, if rule.is_page() { 403 } else { 404 });
        refused.push(stranger);
        refused.push(("an outsider who names the team".to_owned(), outsider.in_organization(&self.team.id), unknown));
        refused.push((
            "an outside key that names the team".to_owned(),
            self.outside_key.in_organization(&self.team.id),
            unknown,
        ));
        if rule.names_the_teams_own() {
            refused.push(("an outsider".to_owned(), outsider.clone(), 404));
            refused.extend(takes_keys.then(|| ("an outside key".to_owned(), self.outside_key.clone(), 404)));
        }
        refused
    }

    async fn try_rule(&self, rule: Rule) -> Vec<Trial> {
        let mut trials = Vec::new();
        let to_sign_in = |reply: &Reply| reply.header("location").starts_with("/signin") && rule.needs != "anyone";
        let mut shared = self.things(rule, None);
        let refused = self.refused(rule);
        for (who, client, status) in &refused {
            let (what, reply) = (format!("{rule:?} as {who}"), Self::send(rule, &mut shared, client).await);
            assert!(reply.status == *status || *status == 401 && to_sign_in(&reply), "{what}: {reply:?}");
            trials.push(Trial { what, reply, entry: None, actor: None });
        }

        let (newcomer, mut allowed) =
            (if rule.needs == "account" { Some(self.deployment.account().await) } else { None }, Vec::new());
        match rule.needs {
            "anyone" => allowed.push(("a stranger".to_owned(), self.deployment.client(), None, None)),
            "token" => {
                let agent = self.deployment.client().with_bearer(&shared.get("registration_token").await);
                allowed.push(("an agent".to_owned(), agent, None, Some("agent")));
            }
            "account" => allowed
                .extend(newcomer.iter().map(|new| ("an account".to_owned(), new.api.clone(), Some(new), Some("user")))),
            _ => {
                for ((role, member), key) in ROLES.iter().zip(&self.members).zip(&self.keys) {
                    allowed.push((format!("a {role}"), member.api.clone(), Some(member), Some("user")));
                    allowed.push((format!("a key of {role}"), key.clone(), None, Some("api_key")));
                }
                allowed.retain(|(who, ..)| refused.iter().all(|(refused, ..)| refused != who));
            }
        }
        for (who, client, account, actor) in allowed {
            let mut things = self.things(rule, account);
            if rule.entry.is_none() && rule.needs != "account" {
                things.made.clone_from(&shared.made);
            }
            let (what, reply) = (format!("{rule:?} as {who}"), Self::send(rule, &mut things, &client).await);
            let signs_out = rule.entry == Some("account.signed_out");
            assert!(
                rule.refusal.map_or(reply.status < 400, |status| reply.status == status)
                    && (signs_out || !to_sign_in(&reply)),
                "{what}: {reply:?}"
            );
            assert!(!who.ends_with("viewer") || secret_in(&reply.body.to_string()).is_none(), "{what}: {reply:?}");
            trials.push(Trial { what, reply, entry: rule.entry, actor });
        }
        trials
    }
}

/// The prefix of a credential that the text has.
fn secret_in(text: &str) -> Option<&'static str> {
    let is_followed_by_digits = |prefix: &&str| {
        text.split(*prefix).skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_alphanumeric).count() >= 26)
    };
    let prefixes = ["secret_", "secret_test_", "ch_", "reg_", "nhk_", "invite_", "access_", "refresh_", "link_"];
    prefixes
        .into_iter()
        .find(is_followed_by_digits)
        .or(["whsec_", SECRET_PATH].into_iter().find(|part| text.contains(part)))
}

/// A management replica that no client is routed to, and its log. Its mail waits for `server`.
fn start_replica_with_mail(deployment: &mut Deployment, server: &str) -> (Replica, PathBuf) {
    let settings = [("SMTP_URL", format!("smtp://{server}")), ("MAIL_FROM", "verify@example.com".into())];
    let env = settings.map(|(name, value)| (format!("NOTAHUMAN_{name}"), value)).into();
    let index = deployment.replicas.len();
    deployment.replicas.push(Replica {
        service: "management",
        port: free_port(),
        metrics_port: free_port(),
        env,
        process: None,
    });
    deployment.spawn(index);
    deployment.wait_until_ready(index);
    let log = deployment.log_path(index);
    (deployment.replicas.remove(index), log)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_route_admits_only_its_roles_and_each_write_leaves_one_entry() {
    let receiver = Receiver::start().await;
    let nobody = format!("127.0.0.1:{}", free_port());
    let settings =
        [("WEBHOOK_ALLOW", &*receiver.origin), ("OUTBOUND_ALLOW", &receiver.origin), ("DNS_SERVERS", &nobody)];
    let (mut deployment, rules) = (Deployment::start(Layout::Split(1), &settings), Rule::all());
    let (mailing, mailing_log) = start_replica_with_mail(&mut deployment, &nobody);
    let with_mail = Client::new([(mailing.service, mailing.port)].into());
    let ruled: BTreeSet<_> = rules.iter().map(|rule| (rule.method.to_owned(), rule.path().to_owned())).collect();
    let routed = routes(&deployment).await;
    assert_eq!(
        Vec::from_iter(routed.symmetric_difference(&ruled)),
        [] as [&(String, String); 0],
        "each route needs a rule"
    );

    let share = async |number: usize| {
        let mut cast = Cast::new(&deployment, &receiver.origin, &with_mail).await;
        for rule in rules.iter().skip(number).step_by(TEAMS) {
            let trials = cast.try_rule(*rule).await;
            cast.trials.extend(trials);
        }
        cast.trials
    };
    let trials: Vec<_> = stream::iter(0..TEAMS).map(share).buffer_unordered(4).concat().await;

    // Each button of each page has a rule too.
    let pages = trials.iter().filter_map(|trial| trial.reply.body.as_str());
    let buttons: BTreeSet<_> = pages
        .flat_map(|page| page.split(r#"name="do" value=""#).skip(1))
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    let is_ruled =
        |button: &&str| rules.iter().any(|rule| rule.body.split('&').next() == Some(&format!("do={button}")));
    // A rule's own buttons in the editor change only the form, as `add` does.
    let unruled = buttons
        .into_iter()
        .filter(|button| !is_ruled(button) && !TESTED_ELSEWHERE.contains(button) && !button.contains('.'));
    assert_eq!(Vec::from_iter(unruled), [] as [&str; 0], "each button needs a rule");

    // The log has a line for each entry, which names its request.
    let logs = (0..deployment.replicas.len()).map(|index| deployment.log_path(index)).chain([mailing_log]);
    let logs: String = logs.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let lines: Vec<Value> = logs
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .filter(|line: &Value| line["message"] == "audit")
        .collect();
    let stored = sqlx::query_as("select id::text, concat(before, after) from audit_entries");
    let stored: BTreeMap<String, String> =
        stored.fetch_all(&deployment.db().await).await.unwrap().into_iter().collect();
    let erased = Vec::from_iter(
        lines.iter().filter(|line| text(&line["action"]).ends_with(".erased")).map(|line| &line["organization"]),
    );
    let logged = |lines: &mut dyn Iterator<Item = &Value>| BTreeSet::from_iter(lines.map(|line| text(&line["id"])));
    let ids = BTreeSet::from_iter(stored.keys().cloned());
    assert!(logged(&mut lines.iter().filter(|line| !erased.contains(&&line["organization"]))).is_subset(&ids));
    assert!(ids.is_subset(&logged(&mut lines.iter())));
    for text in stored.values().chain([&logs]) {
        assert_eq!(secret_in(text), None);
    }
    for Trial { what, reply, entry, actor } in &trials {
        let left = Vec::from_iter(lines.iter().filter(|line| line["request_id"] == reply.header("x-request-id")));
        // A transfer is in the logs of both organisations.
        let copies = entry.map_or(0, |action| if action.ends_with(".transferred") { 2 } else { 1 });
        let organizations = BTreeSet::from_iter(left.iter().map(|line| text(&line["organization"])));
        assert_eq!((left.len(), organizations.len()), (copies, copies), "{what}: {left:?}");
        for line in left {
            assert_eq!(line["action"].as_str(), *entry, "{what}");
            assert!(actor.is_none_or(|actor| line["actor_type"] == actor), "{what}: {line}");
        }
    }
}
