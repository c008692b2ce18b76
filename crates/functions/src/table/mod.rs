//! The signature table: every function's names, description and overloads. It is static data, and a signature's
//! text is parsed only when its function is called.

mod binding;
mod lookup;
mod portable;
#[cfg(test)]
mod reference;
mod signature;
mod variables;

use std::sync::Arc;

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, WindowUDF};
use owlake_base::{Result, Type};

pub use binding::call;
pub(crate) use binding::{Binding, bind, nearest_parameter_types};
pub use lookup::{FunctionSignature, function_kind, function_names, signatures};
pub use portable::{BoundFunction, PortableFunction};

use crate::aggregates::Factory;
use crate::kernel::{self, Kernel};
use crate::windows::Evaluator;
use crate::{Context, FunctionKind, Typed};

/// Each table of functions, with its section of the manual. A name may be in several; its overloads are pooled.
static FAMILIES: &[(&str, &[Function])] = &[
    ("Aggregate", crate::aggregates::FUNCTIONS),
    ("Approximate", crate::sketches::FUNCTIONS),
    ("Array", crate::arrays::FUNCTIONS),
    ("Binary", crate::binary::FUNCTIONS),
    ("Bitwise", crate::bitwise::FUNCTIONS),
    ("Comparison", crate::operators::extremes::FUNCTIONS),
    ("Date and time", crate::datetime::epochs::FUNCTIONS),
    ("Date and time", crate::datetime::fields::FUNCTIONS),
    ("Date and time", crate::datetime::formatting::FUNCTIONS),
    ("Date and time", crate::datetime::units::FUNCTIONS),
    ("Date and time", crate::datetime::zones::FUNCTIONS),
    ("IP address", crate::ip::FUNCTIONS),
    ("JSON", crate::json::FUNCTIONS),
    ("Lambda", crate::lambdas::FUNCTIONS),
    ("Map", crate::maps::FUNCTIONS),
    ("Mathematical", crate::math::bases::FUNCTIONS),
    ("Mathematical", crate::math::elementary::FUNCTIONS),
    ("Mathematical", crate::math::random::FUNCTIONS),
    ("Mathematical", crate::math::rounding::FUNCTIONS),
    ("Mathematical", crate::math::statistics::FUNCTIONS),
    ("Regular expression", crate::regexp::FUNCTIONS),
    ("Session", crate::session::FUNCTIONS),
    ("String", crate::strings::FUNCTIONS),
    ("URL", crate::url::FUNCTIONS),
    ("UUID", crate::uuid::FUNCTIONS),
    ("Window", crate::windows::FUNCTIONS),
];

static OPERATORS: &[&[&Operator]] = &[
    crate::arrays::access::OPERATORS,
    crate::arrays::OPERATORS,
    crate::casts::OPERATORS,
    crate::datetime::zones::OPERATORS,
    crate::intrinsics::OPERATORS,
    crate::json::standard::construct::OPERATORS,
    crate::json::standard::query::OPERATORS,
    crate::lambdas::try_expression::OPERATORS,
    crate::maps::OPERATORS,
    crate::operators::arithmetic::OPERATORS,
    crate::operators::comparison::OPERATORS,
    crate::operators::keys::OPERATORS,
    crate::operators::nested::OPERATORS,
    crate::operators::temporal::OPERATORS,
    crate::redshift::OPERATORS,
    crate::rows::OPERATORS,
    crate::strings::like::OPERATORS,
];

pub(crate) struct Function {
    pub name: &'static str,
    aliases: &'static [&'static str],
    description: &'static str,
    pub overloads: &'static [Overload],
}

impl Function {
    pub const fn new(name: &'static str, description: &'static str, overloads: &'static [Overload]) -> Self {
        Self { name, aliases: &[], description, overloads }
    }

    pub const fn also(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }
}

/// One implementation, and the signatures that it serves, separated by `;`. See [`signature`] for their grammar.
#[derive(Clone, Copy)]
pub(crate) struct Overload {
    signatures: &'static str,
    pub implementation: Implementation,
    return_type: Option<ReturnType>,
    pub is_called_on_null: bool,
    pub is_volatile: bool,
    pub preimage: Option<FindPreimage>,
}

#[derive(Clone, Copy)]
pub(crate) enum Implementation {
    Kernel(Kernel),
    Rewrite(Rewrite),
    Aggregate(Factory),
    Window(Evaluator),
    Ranking(fn() -> Arc<WindowUDF>),
}

/// Builds an expression from the coerced arguments and the signature's return type.
type Rewrite = fn(&Context, Vec<Typed>, &Type) -> Result<Typed>;

/// Computes the return type from the coerced arguments.
type ReturnType = fn(&[Typed]) -> Result<Type>;

/// Is given a call, its arguments and the constant that its result is compared with.
type FindPreimage = fn(&Identity, &[Expr], &ScalarValue) -> Option<kernel::Preimage>;

pub(crate) const fn kernel(signatures: &'static str, kernel: Kernel) -> Overload {
    Overload::new(signatures, Implementation::Kernel(kernel))
}

pub(crate) const fn rewrite(signatures: &'static str, rewrite: Rewrite) -> Overload {
    Overload::new(signatures, Implementation::Rewrite(rewrite))
}

pub(crate) const fn aggregate(signatures: &'static str, factory: Factory) -> Overload {
    Overload::new(signatures, Implementation::Aggregate(factory))
}

impl Overload {
    pub const fn new(signatures: &'static str, implementation: Implementation) -> Self {
        Self {
            signatures,
            implementation,
            return_type: None,
            is_called_on_null: false,
            is_volatile: false,
            preimage: None,
        }
    }

    /// For a return type that the signature cannot say, such as `decimal(rp, rs)`.
    pub const fn returning(mut self, return_type: ReturnType) -> Self {
        self.return_type = Some(return_type);
        self
    }

    /// Without this, a NULL argument gives NULL, and the kernel's closure never sees that row.
    pub const fn called_on_null(mut self) -> Self {
        self.is_called_on_null = true;
        self
    }

    /// For a function that never falls as an argument rises, so that comparing its result bounds that argument.
    pub const fn with_preimage(mut self, find: FindPreimage) -> Self {
        self.preimage = Some(find);
        self
    }

    pub const fn volatile(mut self) -> Self {
        self.is_volatile = true;
        self
    }

    fn signature_texts(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.signatures.split(';').map(str::trim)
    }

    fn kind(&self) -> FunctionKind {
        match self.implementation {
            Implementation::Kernel(_) | Implementation::Rewrite(_) => FunctionKind::Scalar,
            Implementation::Aggregate(_) => FunctionKind::Aggregate,
            Implementation::Window(_) | Implementation::Ranking(_) => FunctionKind::Window,
        }
    }
}

/// A kernel that SQL cannot call by name, such as an operator or a cast. Its name must be unique.
pub(crate) struct Operator {
    name: &'static str,
    overload: Overload,
    shows_type: bool,
}

impl Operator {
    pub const fn new(name: &'static str, run: Kernel) -> Self {
        Self { name, overload: kernel("", run), shows_type: false }
    }

    pub const fn called_on_null(mut self) -> Self {
        self.overload = self.overload.called_on_null();
        self
    }

    pub const fn with_preimage(mut self, find: FindPreimage) -> Self {
        self.overload = self.overload.with_preimage(find);
        self
    }

    /// Puts the return type in the name that plans show, as in `cast<bigint>(x)`.
    pub const fn showing_type(mut self) -> Self {
        self.shows_type = true;
        self
    }

    /// The arguments are taken as they are, with no coercion.
    pub fn apply(&self, arguments: Vec<Typed>, return_type: Type) -> Typed {
        debug_assert!(Self::named(self.name).is_some(), "{} is missing from OPERATORS", self.name);
        kernel::expression(self.label(&return_type), self.overload, Binding::new(self.name, 0, arguments, return_type))
    }

    fn label(&self, return_type: &Type) -> String {
        if self.shows_type { format!("{}<{return_type}>", self.name) } else { self.name.to_owned() }
    }

    fn named(name: &str) -> Option<&'static Self> {
        OPERATORS.iter().copied().flatten().copied().find(|operator| operator.name == name)
    }
}

/// What identifies a bound function in a plan: plain data, from which the table gives back the implementation.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub name: &'static str,
    /// The position among all the overloads of that name.
    pub overload: usize,
    /// For a lambda, the type of its body.
    pub argument_types: Vec<Type>,
    /// For each argument that is a lambda, the types of its parameters.
    pub lambda_parameters: Vec<Option<Vec<Type>>>,
    pub return_type: Type,
}

impl Identity {
    /// The identity of the scalar function, operator or cast at the top of `expr`, if it is one of ours.
    pub fn of(expr: &Expr) -> Option<&Self> {
        kernel::identity(expr)
    }
}

/// Makes a DataFusion function compare, hash and print as the one field that identifies it.
macro_rules! identified_by {
    ($function:ty, $field:ident) => {
        impl PartialEq for $function {
            fn eq(&self, other: &Self) -> bool {
                self.$field == other.$field
            }
        }

        impl Eq for $function {}

        impl std::hash::Hash for $function {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.$field.hash(state);
            }
        }

        impl std::fmt::Debug for $function {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.$field.fmt(f)
            }
        }
    };
}
pub(crate) use identified_by;
