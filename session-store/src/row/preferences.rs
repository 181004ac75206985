//! Typed setters for the fields of a row that a person or a host chooses.

use serde_json::json;

use super::{OverrideSource, Row, SendPolicy};

/// Defines one setter for each field that holds a text.
macro_rules! setters {
    ($($setter:ident, $getter:ident: $field:literal,)*) => {$(
        #[doc = concat!("Sets the row's [`", stringify!($getter), "`](Self::", stringify!($getter), ").")]
        /// `None` clears it.
        pub fn $setter(&mut self, text: Option<&str>) {
            self.set_or_remove($field, text);
        }
    )*};
}

impl Row {
    setters! {
        set_label, label: "label",
        set_display_name, display_name: "displayName",
        set_group_channel, group_channel: "groupChannel",
        set_space, space: "space",
        set_thinking_level, thinking_level: "thinkingLevel",
        set_verbose_level, verbose_level: "verboseLevel",
        set_reasoning_level, reasoning_level: "reasoningLevel",
        set_elevated_level, elevated_level: "elevatedLevel",
    }

    /// Sets whether the host may send messages to the conversation. `None` clears the policy.
    pub fn set_send_policy(&mut self, policy: Option<SendPolicy>) {
        self.set_or_remove("sendPolicy", policy.map(|policy| json!(policy)));
    }

    /// Sets the conversation's model override. Only a person's choice outlives a reset.
    pub fn set_model_override(&mut self, provider: &str, model: &str, source: OverrideSource) {
        self.clear_model_override();
        self.set_text("providerOverride", provider);
        self.set_text("modelOverride", model);
        self.set_value("modelOverrideSource", json!(source));
    }

    /// Clears the model override, so that the host chooses the model again.
    pub fn clear_model_override(&mut self) {
        self.remove_all(&[
            "providerOverride",
            "modelOverride",
            "modelOverrideSource",
            "modelOverrideFallbackOriginProvider",
            "modelOverrideFallbackOriginModel",
        ]);
    }

    /// Sets the conversation's credentials override. Only a person's choice outlives a reset.
    pub fn set_auth_profile_override(&mut self, profile: &str, source: OverrideSource) {
        self.clear_auth_profile_override();
        self.set_text("authProfileOverride", profile);
        self.set_value("authProfileOverrideSource", json!(source));
    }

    /// Clears the credentials override, so that the host chooses them again.
    pub fn clear_auth_profile_override(&mut self) {
        self.remove_all(&[
            "authProfileOverride",
            "authProfileOverrideSource",
            "authProfileOverrideCompactionCount",
        ]);
    }
}
