//! The states of a site, an agent, a key and a domain.

use serde::Serialize;
use utoipa::ToSchema;

macro_rules! status {
    ($name:ident { $($variant:ident),+ }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, sqlx::Type)]
        #[serde(rename_all = "lowercase")]
        #[sqlx(type_name = "text", rename_all = "lowercase")]
        pub enum $name { $($variant),+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    };
}

status!(SiteStatus { Active, Disabled });
status!(AgentStatus { Pending, Active, Disabled, Revoked, Deleted });
status!(DomainStatus { Pending, Proven, Lapsed });
status!(KeyStatus { Pending, Active, Revoked });
