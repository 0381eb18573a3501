//! The Graph Modelling Language: keys, each with a number, a quoted string or a list in brackets.

use super::{Element, Graph};
use crate::data::Flaw;

#[derive(Debug, PartialEq)]
enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
    Quoted(&'a str),
}

struct Reader<'a> {
    rest: &'a str,
    line: usize,
}

/// What follows a key.
enum Value<'a> {
    Text(&'a str),
    /// Its entries come next.
    List,
}

struct Entry<'a> {
    key: String,
    value: Value<'a>,
}

pub fn parse(text: &str) -> Result<Graph, Flaw> {
    let mut reader = Reader {
        rest: text,
        line: 1,
    };

    let mut graph = None;
    while !reader.is_at_end() {
        let Some(entry) = reader.entry()? else {
            return Flaw::at(reader.line, "this `]` closes nothing");
        };
        match entry.value {
            Value::List if entry.key != "graph" => reader.skip_list()?,
            Value::List if graph.is_some() => {
                return Flaw::at(reader.line, "a second graph begins here; keep one");
            }
            Value::List => graph = Some(reader.graph()?),
            Value::Text(_) => {}
        }
    }
    graph.map_or_else(
        || Flaw::whole("it is neither GML, with `graph [`, nor GraphML"),
        Ok,
    )
}

impl<'a> Reader<'a> {
    fn graph(&mut self) -> Result<Graph, Flaw> {
        let mut graph = Graph::default();
        let mut is_directed = false;

        while let Some(entry) = self.entry()? {
            match (entry.key.as_str(), entry.value) {
                ("node", Value::List) => graph.add_node(self.element()?)?,
                ("edge", Value::List) => graph.add_edge(self.element()?)?,
                (_, Value::List) => self.skip_list()?,
                ("directed", Value::Text(flag)) => is_directed = flag == "1",
                _ => {}
            }
        }
        graph.is_directed = is_directed;
        Ok(graph)
    }

    fn element(&mut self) -> Result<Element, Flaw> {
        let mut element = Element::new(self.line);
        while let Some(entry) = self.entry()? {
            match entry.value {
                Value::Text(text) => {
                    element.set(&entry.key, &html_escape::decode_html_entities(text));
                }
                Value::List => self.skip_list()?,
            }
        }
        Ok(element)
    }

    fn skip_list(&mut self) -> Result<(), Flaw> {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.token()? {
                Token::Open => depth += 1,
                Token::Close => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// The list's next entry, or none if it closes.
    fn entry(&mut self) -> Result<Option<Entry<'a>>, Flaw> {
        let key = match self.token()? {
            Token::Close => return Ok(None),
            Token::Word(key) if key.starts_with(|c: char| c.is_alphabetic() || c == '_') => key,
            _ => {
                return Flaw::at(
                    self.line,
                    "GML has a key here, such as `node` or `label`; a value with spaces needs quotes",
                );
            }
        };

        let value = match self.token()? {
            Token::Open => Value::List,
            Token::Word(text) | Token::Quoted(text) => Value::Text(text),
            Token::Close => return Flaw::at(self.line, format!("`{key}` has no value")),
        };
        Ok(Some(Entry {
            key: key.to_lowercase(),
            value,
        }))
    }

    fn token(&mut self) -> Result<Token<'a>, Flaw> {
        if self.is_at_end() {
            return Flaw::at(
                self.line,
                "the file ends within a list or after a key; it is cut short, or is not GML",
            );
        }

        let (token, length) = match self.rest.as_bytes()[0] {
            b'[' => (Token::Open, 1),
            b']' => (Token::Close, 1),
            b'"' => match self.rest[1..].find('"') {
                Some(end) => (Token::Quoted(&self.rest[1..=end]), end + 2),
                None => return Flaw::at(self.line, "this quotation never ends"),
            },
            _ => {
                let ends_word = |c: char| c.is_whitespace() || "[]\"".contains(c);
                let end = self.rest.find(ends_word).unwrap_or(self.rest.len());
                (Token::Word(&self.rest[..end]), end)
            }
        };
        self.pass(length);
        Ok(token)
    }

    /// Passes white space and comments first.
    fn is_at_end(&mut self) -> bool {
        loop {
            self.pass(self.rest.len() - self.rest.trim_start().len());
            if !self.rest.starts_with('#') {
                return self.rest.is_empty();
            }
            self.pass(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
        }
    }

    fn pass(&mut self, length: usize) {
        let (passed, rest) = self.rest.split_at(length);
        self.line += passed.matches('\n').count();
        self.rest = rest;
    }
}
