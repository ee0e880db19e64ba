//! What kind of text a field of an object holds, as far as its name tells.

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// It may hold anything.
    Text,
    /// A map whose keys the user chooses, so they say nothing of their values.
    Payload,
    /// A name, a path in a container, or one of a fixed set of words.
    Identifier,
    /// All below it are identifiers.
    Reference,
    /// All below it are as public as the object's name.
    Labels,
    Image,
    Quantity,
}

const LABELS: [&str; 6] = ["labels", "matchLabels", "matchExpressions", "selector", "nodeSelector", "finalizers"];
const QUANTITIES: [&str; 8] =
    ["cpu", "memory", "storage", "ephemeral-storage", "sizeLimit", "maxSurge", "maxUnavailable", "minAvailable"];
const IDENTIFIERS: [&str; 25] = [
    "accessModes",
    "apiGroup",
    "apiGroups",
    "apiVersion",
    "effect",
    "fieldPath",
    "kind",
    "mountPath",
    "name",
    "namespace",
    "operator",
    "phase",
    "port",
    "protocol",
    "reason",
    "resources",
    "scheme",
    "serviceAccount",
    "sessionAffinity",
    "status",
    "subPath",
    "targetPort",
    "type",
    "uid",
    "verbs",
];
const IDENTIFIER_ENDINGS: [&str; 9] =
    ["Name", "Port", "Seconds", "Policy", "Type", "Mode", "Time", "Timestamp", "MessagePath"];

impl Field {
    /// The kind of this field's member `key`.
    pub fn member(self, key: &str) -> Self {
        match (self, key) {
            (Self::Payload | Self::Labels | Self::Reference, _) => self,
            (_, "data" | "binaryData" | "stringData" | "annotations") => Self::Payload,
            (_, "image") => Self::Image,
            _ if LABELS.contains(&key) => Self::Labels,
            _ if QUANTITIES.contains(&key) => Self::Quantity,
            _ if key.ends_with("Ref") => Self::Reference,
            _ if IDENTIFIERS.contains(&key) || IDENTIFIER_ENDINGS.iter().any(|end| key.ends_with(end)) => {
                Self::Identifier
            }
            _ => Self::Text,
        }
    }

    pub fn is_name(self) -> bool {
        matches!(self, Self::Identifier | Self::Reference)
    }

    /// Whether `text` can be shown even if the release was made from secrets.
    pub fn is_harmless(self, text: &str) -> bool {
        match self {
            Self::Image => is_image(text),
            Self::Quantity => {
                text.len() <= 12
                    && text.trim_end_matches(['m', 'k', 'K', 'M', 'G', 'T', 'i', '%']).parse::<f64>().is_ok()
            }
            _ => matches!(text, "" | "true" | "false"),
        }
    }
}

/// A URL with a password is none: only a digest may follow an `@`.
fn is_image(text: &str) -> bool {
    let name = text.split_once("@sha256:").filter(|(_, digest)| digest.len() == 64).map_or(text, |(name, _)| name);
    name.len() <= 255
        && !name.contains("//")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:".contains(&byte))
}
