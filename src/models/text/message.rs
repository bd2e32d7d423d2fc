//! One turn of a conversation.

use serde::{Deserialize, Serialize};

/// What one party says in a conversation. In JSON it is `{"role": "user", "content": "Hello"}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: `system`, `user`, `assistant`, or another role that the model's template knows.
    pub role: String,
    /// What is said. It stays text, even where it spells a special token or a template's syntax.
    pub content: String,
}

impl Message {
    /// Makes a message of any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }

    /// Makes the instructions with which a conversation may start.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// Makes a message to the model.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// Makes a reply of the model.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }

    /// Tells whether it is a reply of the model.
    pub fn is_assistant(&self) -> bool {
        self.role == "assistant"
    }
}
