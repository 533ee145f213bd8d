//! The JSON Schema of the settings file, for editors.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::effects::list_remembered_settings;
use super::sections::Settings;
use super::values::{CrawlName, Database, Header, Pattern, Proxy, Rate, SeedSetting, Size, Span, UserAgent};

pub(super) fn generate_schema() -> Value {
    let options = SchemaSettings::draft07().with(|options| options.inline_subschemas = true);
    let mut schema = Value::from(options.into_generator().into_root_schema_for::<Settings>());
    for setting in list_remembered_settings() {
        let pointer = format!("/properties/{}", setting.toml_key.replace('.', "/properties/"));
        // `false` turns off a remembered setting of any type.
        if let Some(property) = schema.pointer_mut(&pointer).filter(|property| property["type"] != "boolean") {
            *property = json!({ "description": property["description"], "anyOf": [property, { "const": false }] });
        }
    }
    schema
}

macro_rules! impl_json_schema {
    ($types:tt: $($value:ty),*) => {$(
        impl JsonSchema for $value {
            fn schema_name() -> Cow<'static, str> {
                stringify!($value).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": $types })
            }
        }
    )*};
}

impl_json_schema!("string": Span, Pattern, UserAgent, SeedSetting, Header, Proxy, Database, CrawlName);
impl_json_schema!(["string", "number"]: Size, Rate);
