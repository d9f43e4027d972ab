//! The operator's commands for finding, disabling and deleting.

use notahuman_tests::{Account, shared};

use super::{id_of, join, organization_of, transfer};
use crate::{accounts::sign_in, assert_fails, cast, printed};

fn run(words: &[&str]) -> String {
    printed(shared().run(words))
}

#[tokio::test]
async fn the_operator_finds_owners_and_the_heaviest_and_disables_many() {
    let ((owner, site, agent), (visitor, _, guest)) = tokio::join!(cast(), cast());
    for _ in 0..3 {
        guest.token(&site).await;
    }
    owner.events(&format!("site_id={}", site.id), 3).await;
    let (company, personal) = (organization_of(&owner, "Acme").await, id_of(&visitor).await);
    transfer(&owner, &format!("sites/{}", site.id), &company).await;

    let found = run(&["organizations", "owner", &format!(" {} ", site.id.to_uppercase())]);
    assert!(found.starts_with(&company) && found.ends_with(&format!("Acme ({})", owner.email)), "{found}");
    assert!(run(&["organizations", "owner", &guest.id]).starts_with(&personal));
    assert_fails(shared().run(&["organizations", "owner", "agent_nobody_0000"]), "no site or agent");

    let heaviest = run(&["organizations", "heaviest", "--top", "100000"]);
    let counts =
        |line: &str| line.split_whitespace().skip(1).take(3).map(|count| count.parse().unwrap()).collect::<Vec<i64>>();
    let of = |id: &str| counts(heaviest.lines().find(|line| line.starts_with(id)).unwrap());
    // The visitor's fourth event is its agent's registration.
    assert_eq!((of(&company), of(&personal)), (vec![3, 0, 3], vec![0, 4, 0]));
    assert!(heaviest.lines().map(|line| -counts(line).iter().sum::<i64>()).is_sorted());

    let challenge = site.challenge().await;
    assert_fails(
        shared().run(&["organizations", "disable", &personal, "00000000-0000-4000-8000-000000000000"]),
        "no organisation",
    );
    visitor.api.get("me").await.ok();
    run(&["organizations", "disable", &company, &personal]);
    agent.prove(&challenge).await.refused(403, "SITE_DISABLED");
    visitor.api.get("me").await.refused(401, "INVALID_SESSION");
    owner.api.get(&format!("organizations/{company}")).await.refused(404, "NOT_FOUND");
    guest.prove(&owner.site().await.challenge().await).await.refused(403, "AGENT_DISABLED");

    run(&["organizations", "enable", &company, &personal]);
    owner.api.get(&format!("organizations/{company}")).await.ok();
    sign_in(&visitor.api, &visitor.email, Account::PASSWORD).await.ok();
}

#[tokio::test]
async fn the_operator_lists_disables_and_deletes_accounts() {
    let (owner, member) = tokio::join!(shared().account(), shared().account());
    let added = format!("added-{}", owner.email);
    run(&["users", "add", &added]);
    assert_fails(shared().run(&["users", "disable", &member.email, "nobody@example.com"]), "nobody@example.com");
    let company = organization_of(&owner, "Acme").await;
    join(&owner, &company, &member, "editor").await;
    run(&["users", "disable", &member.email, &added]);
    let columns = |email: &str| {
        let list = run(&["users", "list"]);
        let line = list.lines().find(|line| line.ends_with(&format!(" {email}")))?;
        Some(line.split_whitespace().skip(2).take(4).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(columns(&owner.email).unwrap(), "sign-up password active unconfirmed");
    assert_eq!(columns(&added).unwrap(), "operator password disabled unconfirmed");

    let id = id_of(&owner).await;
    assert_fails(shared().run(&["users", "delete", &owner.email]), &company);
    assert_fails(shared().run(&["organizations", "delete", &id]), "personal");
    run(&["organizations", "delete", &company]);
    for account in [&id, &member.email] {
        run(&["users", "delete", account]);
    }
    owner.api.get("me").await.refused(401, "INVALID_SESSION");
    assert_eq!((columns(&owner.email), columns(&member.email)), (None, None));
    assert_fails(shared().run(&["users", "enable", &id]), "No account");
}
