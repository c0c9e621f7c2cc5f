//! What an author says about one collection of an API.

use std::collections::BTreeMap;

use crate::Json;

type Normaliser = Box<dyn Fn(&Json) -> Json>;

/// One collection. In a path, `{field}` is a declared field and `{id}` is the id that the server makes.
///
/// The key, write-only fields and every place in a reply may be nested, as in `config.url`.
#[derive(Default)]
#[must_use]
pub struct Rest {
    pub(super) collection: String,
    pub(super) keys: Vec<String>,
    pub(super) item: String,
    pub(super) id: String,
    pub(super) endpoint: String,
    pub(super) create: String,
    pub(super) update: Option<String>,
    pub(super) whole: bool,
    pub(super) read_only: Vec<String>,
    pub(super) probe: String,
    pub(super) get: bool,
    pub(super) write_only: Vec<String>,
    pub(super) replace_only: Vec<String>,
    pub(super) unordered: Vec<String>,
    pub(super) normalisers: BTreeMap<String, Normaliser>,
    pub(super) read_as: BTreeMap<String, String>,
    pub(super) unset: BTreeMap<String, Json>,
    pub(super) outputs: BTreeMap<String, String>,
    pub(super) query: BTreeMap<String, String>,
    pub(super) items: String,
    pub(super) unwrap: String,
    pub(super) wrap: String,
    pub(super) paging: Paging,
    pub(super) polling: Option<Polling>,
    pub(super) loses_data: bool,
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.to_string()).collect()
}

impl Rest {
    /// `collection` is the path that lists the objects, and `key` the declared fields that tell one from the others.
    pub fn new(collection: &str, key: &[&str]) -> Self {
        Self {
            collection: collection.into(),
            keys: owned(key),
            item: if collection.ends_with('/') {
                format!("{collection}{{id}}/")
            } else {
                format!("{collection}/{{id}}")
            },
            endpoint: "api".into(),
            create: "POST".into(),
            update: Some("PATCH".into()),
            get: true,
            loses_data: true,
            ..Self::default()
        }
    }

    /// The path of one object; by default the collection's with `/{id}`.
    pub fn item(self, path: &str) -> Self {
        Self { item: path.into(), ..self }
    }

    /// Where a reply holds the server's id; `id` by default if the item's path needs one.
    pub fn id(self, place: &str) -> Self {
        Self { id: place.into(), ..self }
    }

    /// By default `api`.
    pub fn endpoint(self, name: &str) -> Self {
        Self { endpoint: name.into(), ..self }
    }

    /// `POST` to the collection, which is the default; `PUT` to the item; or a method and a path.
    pub fn create(self, how: &str) -> Self {
        Self { create: how.into(), ..self }
    }

    /// The method that changes an item; by default `PATCH`. Without one, every change is a replacement.
    pub fn update(self, method: Option<&str>) -> Self {
        Self { update: method.map(Into::into), ..self }
    }

    /// An update resets what it leaves out, so undeclared fields are sent as they are. `PUT` implies it.
    pub fn whole(self, whole: bool) -> Self {
        Self { whole, ..self }
    }

    /// Fields of a reply that a whole update must not send back.
    pub fn read_only(mut self, fields: &[&str]) -> Self {
        self.read_only.extend(owned(fields));
        self
    }

    /// A path that answers whenever the endpoint's URL is right. It is read before a 404 is believed.
    pub fn probe(self, path: &str) -> Self {
        Self { probe: path.into(), ..self }
    }

    /// Whether an item can be read alone. If not, it is looked up in the list.
    pub fn get(self, get: bool) -> Self {
        Self { get, ..self }
    }

    /// Fields that replies leave out. They are compared with a digest of what was last sent.
    pub fn write_only(mut self, fields: &[&str]) -> Self {
        self.write_only.extend(owned(fields));
        self
    }

    /// Fields that only a new object can have another value for.
    pub fn replace_only(mut self, fields: &[&str]) -> Self {
        self.replace_only.extend(owned(fields));
        self
    }

    /// Lists whose order the server does not keep.
    pub fn unordered(mut self, fields: &[&str]) -> Self {
        self.unordered.extend(owned(fields));
        self
    }

    /// Both sides of the field pass through `normalise` before they are compared.
    pub fn normalise(mut self, field: &str, normalise: impl Fn(&Json) -> Json + 'static) -> Self {
        self.normalisers.insert(field.into(), Box::new(normalise));
        self
    }

    /// [`Rest::normalise`] for a field that holds text.
    pub fn normalise_text(self, field: &str, normalise: fn(&str) -> String) -> Self {
        self.normalise(field, move |value| value.as_str().map_or_else(|| value.clone(), |text| normalise(text).into()))
    }

    /// Where a reply holds the field, if not under the same name.
    pub fn read_as(mut self, field: &str, place: &str) -> Self {
        self.read_as.insert(field.into(), place.into());
        self
    }

    /// What to send once the field is no longer declared. Any other field keeps its value.
    pub fn unset(mut self, field: &str, value: impl Into<Json>) -> Self {
        self.unset.insert(field.into(), value.into());
        self
    }

    /// Gives a field of the reply as an output, besides the id and the key.
    pub fn output(mut self, field: &str, meaning: &str) -> Self {
        self.outputs.insert(field.into(), meaning.into());
        self
    }

    /// Adds to the query of a list request.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.insert(name.into(), value.into());
        self
    }

    /// Where a list reply holds the list.
    pub fn items(self, place: &str) -> Self {
        Self { items: place.into(), ..self }
    }

    /// Where any other reply holds the object.
    pub fn unwrap(self, place: &str) -> Self {
        Self { unwrap: place.into(), ..self }
    }

    /// The name that a request's body holds the object under.
    pub fn wrap(self, name: &str) -> Self {
        Self { wrap: name.into(), ..self }
    }

    /// By default, the `Link` header is followed.
    pub fn paging(self, paging: Paging) -> Self {
        Self { paging, ..self }
    }

    pub fn polling(self, polling: Polling) -> Self {
        Self { polling: Some(polling), ..self }
    }

    /// Whether a deletion or a replacement needs `--allow-data-loss`; by default it does.
    pub fn loses_data(self, loses_data: bool) -> Self {
        Self { loses_data, ..self }
    }
}

/// How to ask for the rest of a list. The default follows the `Link` header.
#[derive(Default)]
pub struct Paging(pub(super) PagingStyle);

#[derive(Default)]
pub(super) enum PagingStyle {
    #[default]
    LinkHeader,
    LinkField(String),
    Pages {
        parameter: String,
        first: usize,
    },
    Offsets {
        parameter: String,
    },
    Cursors {
        parameter: String,
        field: String,
    },
}

impl Paging {
    /// Takes the query of the next page's URL from this field of the reply.
    pub fn links(field: &str) -> Self {
        Self(PagingStyle::LinkField(field.into()))
    }

    /// Counts pages from 1 in a query parameter, until one is empty.
    pub fn pages(parameter: &str) -> Self {
        Self::pages_from(parameter, 1)
    }

    /// [`Paging::pages`], for a server whose first page has another number.
    pub fn pages_from(parameter: &str, first: usize) -> Self {
        Self(PagingStyle::Pages { parameter: parameter.into(), first })
    }

    /// Counts items in a query parameter, until a page is empty.
    pub fn offsets(parameter: &str) -> Self {
        Self(PagingStyle::Offsets { parameter: parameter.into() })
    }

    /// Passes a field of each reply as a query parameter, until it is empty.
    pub fn cursors(parameter: &str, field: &str) -> Self {
        Self(PagingStyle::Cursors { parameter: parameter.into(), field: field.into() })
    }
}

/// Waits after a write until a field says that the object is ready, and after a deletion until the object is gone.
#[must_use]
pub struct Polling {
    pub(super) field: String,
    pub(super) ready: Vec<Json>,
    pub(super) failed: Vec<Json>,
    pub(super) milliseconds: u32,
}

impl Polling {
    pub fn new(field: &str, ready: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        let ready = ready.into_iter().map(Into::into).collect();
        Self { field: field.into(), ready, failed: Vec::new(), milliseconds: 2000 }
    }

    /// Values that end the wait with a failure.
    pub fn failed(self, values: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        Self { failed: values.into_iter().map(Into::into).collect(), ..self }
    }

    /// The time between reads; by default 2000.
    pub fn milliseconds(self, milliseconds: u32) -> Self {
        Self { milliseconds, ..self }
    }
}
