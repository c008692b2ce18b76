//! Thrift's values as a tree, so that members that we don't know survive a change to their neighbours.

use std::collections::BTreeMap;

use owlake_catalog::Properties;
use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TSetIdentifier,
    TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, Result, new_protocol_error};

const MAX_DEPTH: u8 = 32;

#[derive(Debug, Clone)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    /// A string, or binary data.
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// Members by their numbers in `hive_metastore.thrift`. One that is absent reads as empty.
#[derive(Debug, Clone, Default)]
pub struct Struct(pub BTreeMap<i16, Value>);

static EMPTY: Struct = Struct(BTreeMap::new());

impl Struct {
    pub fn with(mut self, number: i16, value: impl Into<Value>) -> Self {
        self.0.insert(number, value.into());
        self
    }

    pub fn with_optional(mut self, number: i16, value: Option<impl Into<Value>>) -> Self {
        self.0.remove(&number);
        self.0.extend(value.map(|value| (number, value.into())));
        self
    }

    pub fn optional_text(&self, number: i16) -> Option<String> {
        self.0.get(&number).map(Value::text).filter(|text| !text.is_empty())
    }

    pub fn text(&self, number: i16) -> String {
        self.optional_text(number).unwrap_or_default()
    }

    pub fn number(&self, number: i16) -> i32 {
        if let Some(Value::I32(value)) = self.0.get(&number) { *value } else { 0 }
    }

    pub fn part(&self, number: i16) -> &Self {
        self.0.get(&number).map_or(&EMPTY, Value::as_struct)
    }

    pub fn parts(&self, number: i16) -> impl Iterator<Item = &Self> {
        self.list(number).iter().map(Value::as_struct)
    }

    pub fn texts(&self, number: i16) -> Vec<String> {
        self.list(number).iter().map(Value::text).collect()
    }

    pub fn properties(&self, number: i16) -> Properties {
        let Some(Value::Map(_, _, pairs)) = self.0.get(&number) else { return Properties::new() };
        let mut properties: Properties = pairs.iter().map(|(key, value)| (key.text(), value.text())).collect();
        // Java's order changes from call to call.
        properties.sort_keys();
        properties
    }

    fn list(&self, number: i16) -> &[Value] {
        if let Some(Value::List(_, items)) = self.0.get(&number) { items } else { &[] }
    }

    pub fn read(input: &mut dyn TInputProtocol, depth: u8) -> Result<Self> {
        let mut members = BTreeMap::new();
        while let TFieldIdentifier { id: Some(number), field_type, .. } = input.read_field_begin()? {
            if field_type == TType::Stop {
                break;
            }
            members.insert(number, Value::read(input, field_type, depth + 1)?);
        }
        Ok(Self(members))
    }

    pub fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (number, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier { name: None, field_type: value.ty(), id: Some(*number) })?;
            value.write(output)?;
        }
        output.write_field_stop()
    }
}

/// The binary protocol marks no ends, so none is read or written.
impl Value {
    fn text(&self) -> String {
        if let Self::Bytes(bytes) = self { String::from_utf8_lossy(bytes).into_owned() } else { String::new() }
    }

    fn as_struct(&self) -> &Struct {
        if let Self::Struct(members) = self { members } else { &EMPTY }
    }

    fn ty(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(input: &mut dyn TInputProtocol, ty: TType, depth: u8) -> Result<Self> {
        let items = |input: &mut dyn TInputProtocol, ty, count| {
            (0..count).map(|_| Self::read(input, ty, depth + 1)).collect::<Result<_>>()
        };
        Ok(match ty {
            _ if depth > MAX_DEPTH => {
                return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, "it nests too deeply"));
            }
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read(input, depth)?),
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                Self::List(element_type, items(input, element_type, size)?)
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                Self::Set(element_type, items(input, element_type, size)?)
            }
            TType::Map => {
                let TMapIdentifier { key_type, value_type, size } = input.read_map_begin()?;
                let (key, value) = (key_type.unwrap_or(TType::String), value_type.unwrap_or(TType::String));
                let pair = |_| Ok((Self::read(input, key, depth + 1)?, Self::read(input, value, depth + 1)?));
                Self::Map(key, value, (0..size).map(pair).collect::<Result<_>>()?)
            }
            other => return Err(new_protocol_error(ProtocolErrorKind::InvalidData, format!("it holds a {other}"))),
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Struct(members) => members.write(output),
            // The two start alike.
            Self::List(ty, items) | Self::Set(ty, items) => {
                output.write_list_begin(&TListIdentifier::new(*ty, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(key, value, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(output).and_then(|()| value.write(output)))
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<&[String]> for Value {
    fn from(texts: &[String]) -> Self {
        Self::List(TType::String, texts.iter().map(|text| text.as_str().into()).collect())
    }
}

impl From<&Properties> for Value {
    fn from(properties: &Properties) -> Self {
        let pairs = properties.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }
}

impl From<Struct> for Value {
    fn from(members: Struct) -> Self {
        Self::Struct(members)
    }
}

impl FromIterator<Struct> for Value {
    fn from_iter<T: IntoIterator<Item = Struct>>(items: T) -> Self {
        Self::List(TType::Struct, items.into_iter().map(Self::Struct).collect())
    }
}
