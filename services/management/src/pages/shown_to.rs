//! Tabs share their cookies, so each form says which account and organisation it was shown to. It is not taken from
//! another account.

use askama::Template;
use notahuman_accounts::User;
use uuid::Uuid;

use super::form::Form;

const FIELD: &str = "shown_to";
const ORGANIZATION: &str = "shown_in";
const END: &str = "</form>";

/// A page with those fields in every form that posts. They are added here, so that no template can forget them.
#[derive(Template)]
#[template(source = "{{ self.html()?|safe }}", ext = "html")]
pub struct ShownTo<'a, T: Template> {
    pub page: &'a T,
    pub user: &'a User,
    pub organization: Uuid,
}

impl<T: Template> ShownTo<'_, T> {
    /// Text in a page has its brackets and quotes escaped, so only real tags match.
    fn html(&self) -> askama::Result<String> {
        let hidden = |name, id| format!(r#"<input type="hidden" name="{name}" value="{id}">"#);
        let marked_end = [&hidden(FIELD, self.user.id), &hidden(ORGANIZATION, self.organization), END].concat();
        let mark = |part: &str| match part.rsplit_once("<form") {
            Some((_, form)) if form.contains(r#"method="post""#) => part.replace(END, &marked_end),
            _ => part.to_owned(),
        };
        Ok(self.page.render()?.split_inclusive(END).map(mark).collect())
    }
}

pub fn is_for_another(form: &Form, user: &User) -> bool {
    form.all(FIELD).next().is_some_and(|id| id != user.id.to_string())
}

pub fn organization(form: &Form) -> Option<&str> {
    form.all(ORGANIZATION).next()
}
