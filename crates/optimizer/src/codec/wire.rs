//! How the parts of an operation are written and read back, in the same order.

use std::any::Any;
use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use arrow::compute::SortOptions;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion_common::{DataFusionError, Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion_execution::TaskContext;
use datafusion_expr::{AggregateUDF, Expr, Operator};
use datafusion_physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion_physical_expr::{LexOrdering, PhysicalExpr, PhysicalExprRef, PhysicalSortExpr};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Codec;
use super::functions::{expr_bytes, expr_from};

/// Each function comes with its definition, so none is looked up.
pub(super) static NO_FUNCTIONS: LazyLock<TaskContext> = LazyLock::new(TaskContext::default);

pub trait Wire: Sized {
    fn write(&self, to: &mut Writer) -> Result<()>;
    fn read(from: &mut Reader) -> Result<Self>;
}

pub struct Writer<'a> {
    pub(super) codec: &'a Codec,
    pub(super) bytes: &'a mut Vec<u8>,
}

pub struct Reader<'a> {
    pub(super) codec: &'a Codec,
    bytes: &'a [u8],
    /// What expressions refer to: the operator's input, and after that the last schema to be read.
    pub scope: SchemaRef,
}

impl Writer<'_> {
    pub fn put(&mut self, value: &impl Wire) -> Result<()> {
        value.write(self)
    }

    pub fn plain(&mut self, value: &impl Serialize) -> Result<()> {
        postcard::to_io(value, &mut self.bytes).map(drop).map_err(garbled)
    }

    /// For what several parts of a plan hold in common. [`Reader::shared`] makes it once for all of them.
    pub fn shared<T>(&mut self, value: &T) -> Result<()> {
        self.put(&std::ptr::from_ref(value).addr())
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(codec: &'a Codec, bytes: &'a [u8]) -> Self {
        Self { codec, bytes, scope: Arc::new(Schema::empty()) }
    }

    pub fn get<T: Wire>(&mut self) -> Result<T> {
        T::read(self)
    }

    pub fn plain<T: DeserializeOwned>(&mut self) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(self.bytes).map_err(garbled)?;
        self.bytes = rest;
        Ok(value)
    }

    pub fn shared<T: Any + Send + Sync>(&mut self, make: impl FnOnce() -> T) -> Result<Arc<T>> {
        let address = self.get()?;
        let known = self.codec.shared.lock().entry(address).or_insert_with(|| Arc::new(make())).clone();
        known.downcast().map_err(|_| garbled("two of its parts have one address"))
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }

    fn message<T: Message + Default>(&mut self) -> Result<T> {
        T::decode(self.plain::<Vec<u8>>()?.as_slice()).map_err(garbled)
    }
}

pub(crate) fn garbled(cause: impl Display) -> DataFusionError {
    internal_datafusion_err!("An encoded plan is garbled: {cause}")
}

/// For a struct that is its fields and nothing more.
macro_rules! wire_fields {
    ($name:ty: $($field:ident),+) => {
        impl $crate::codec::Wire for $name {
            fn write(&self, to: &mut $crate::codec::Writer) -> datafusion_common::Result<()> {
                $(to.put(&self.$field)?;)+
                Ok(())
            }

            fn read(from: &mut $crate::codec::Reader) -> datafusion_common::Result<Self> {
                Ok(Self { $($field: from.get()?),+ })
            }
        }
    };
}
pub(crate) use wire_fields;

/// For an enum without data, of which plans use these variants.
macro_rules! wire_choice {
    ($name:ty: $($variant:ident),+) => {
        impl $crate::codec::Wire for $name {
            fn write(&self, to: &mut $crate::codec::Writer) -> datafusion_common::Result<()> {
                to.plain(&format!("{self:?}"))
            }

            fn read(from: &mut $crate::codec::Reader) -> datafusion_common::Result<Self> {
                match from.get::<String>()?.as_str() {
                    $(stringify!($variant) => Ok(Self::$variant),)+
                    other => datafusion_common::internal_err!("A plan has the unknown {} {other}", stringify!($name)),
                }
            }
        }
    };
}
pub(crate) use wire_choice;

macro_rules! wire_plain {
    ($($name:ty),+) => {$(
        impl Wire for $name {
            fn write(&self, to: &mut Writer) -> Result<()> {
                to.plain(self)
            }

            fn read(from: &mut Reader) -> Result<Self> {
                from.plain()
            }
        }
    )+};
}

wire_plain!(bool, usize, String);
wire_choice!(Operator: Eq, Lt, LtEq, Gt, GtEq, And, Or);
wire_fields!(SortOptions: descending, nulls_first);
wire_fields!(PhysicalSortExpr: expr, options);

impl<T: Wire> Wire for Vec<T> {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.len())?;
        self.iter().try_for_each(|item| to.put(item))
    }

    fn read(from: &mut Reader) -> Result<Self> {
        (0..from.get::<usize>()?).map(|_| from.get()).collect()
    }
}

impl<T: Wire, U: Wire> Wire for (T, U) {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.0).and_then(|()| to.put(&self.1))
    }

    fn read(from: &mut Reader) -> Result<Self> {
        Ok((from.get()?, from.get()?))
    }
}

impl<T: Wire> Wire for Option<T> {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.is_some())?;
        self.iter().try_for_each(|value| to.put(value))
    }

    fn read(from: &mut Reader) -> Result<Self> {
        from.get::<bool>()?.then(|| from.get()).transpose()
    }
}

impl Wire for SchemaRef {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.plain(&protobuf::Schema::try_from(self.as_ref())?.encode_to_vec())
    }

    fn read(from: &mut Reader) -> Result<Self> {
        from.scope = Arc::new(Schema::try_from(&from.message::<protobuf::Schema>()?)?);
        Ok(from.scope.clone())
    }
}

impl Wire for PhysicalExprRef {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.plain(&serialize_physical_expr(self, to.codec)?.encode_to_vec())
    }

    fn read(from: &mut Reader) -> Result<Self> {
        parse_physical_expr(&from.message()?, &NO_FUNCTIONS, &from.scope, from.codec)
    }
}

impl Wire for Expr {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.plain(&expr_bytes(self)?)
    }

    fn read(from: &mut Reader) -> Result<Self> {
        expr_from(&from.plain::<Vec<u8>>()?)
    }
}

impl Wire for ScalarValue {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.plain(&protobuf::ScalarValue::try_from(self)?.encode_to_vec())
    }

    fn read(from: &mut Reader) -> Result<Self> {
        Ok(Self::try_from(&from.message::<protobuf::ScalarValue>()?)?)
    }
}

impl Wire for LexOrdering {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.to_vec())
    }

    fn read(from: &mut Reader) -> Result<Self> {
        Self::new(from.get::<Vec<_>>()?).ok_or_else(|| garbled("an order has no keys"))
    }
}

impl Wire for AggregateUDF {
    fn write(&self, to: &mut Writer) -> Result<()> {
        let mut bytes = Vec::new();
        to.codec.try_encode_udaf(self, &mut bytes)?;
        to.plain(&(self.name(), bytes))
    }

    fn read(from: &mut Reader) -> Result<Self> {
        let (name, bytes): (String, Vec<u8>) = from.plain()?;
        from.codec.try_decode_udaf(&name, &bytes).map(Arc::unwrap_or_clone)
    }
}

/// As it is before its join has run.
impl Wire for Arc<DynamicFilterPhysicalExpr> {
    fn write(&self, to: &mut Writer) -> Result<()> {
        let [value] = self.children()[..] else { return internal_err!("A dynamic filter must test one value") };
        to.put(value)?;
        to.shared(self.as_ref())
    }

    fn read(from: &mut Reader) -> Result<Self> {
        let value = from.get()?;
        from.shared(|| DynamicFilterPhysicalExpr::new(vec![value], lit(true)))
    }
}
