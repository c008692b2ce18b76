//! Numbers by templates such as `FM999,990.00`.

use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use owlake_base::{Result, Type, bail, error};

use crate::Typed;
use crate::kernel::Call;
use crate::math::decimal;
use crate::table::{Function, kernel};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.to_char",
        "A number as text, by a template of `9`, `0`, `.`, `D`, `,`, `G`, `S`, `MI`, `PR`, `L` and `FM`.",
        &[kernel("(decimal(p, s), varchar) -> varchar; (double, varchar) -> varchar", write)],
    ),
    Function::new(
        "rs.to_number",
        "Reads a number. The template, a constant, gives its digits and decimal places.",
        &[kernel("(varchar, varchar) -> decimal(p, s)", read).returning(read_type)],
    ),
];

struct Template {
    pieces: Vec<Piece>,
    is_filled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    /// Whether a zero is written there.
    Digit(bool),
    Point,
    Separator,
    /// What is written for a number that is not negative, and for one that is.
    Sign(&'static str, &'static str),
    Text(char),
}

impl Template {
    fn new(text: &str) -> Result<Self> {
        let (mut template, mut characters) = (Self { pieces: Vec::new(), is_filled: true }, text.chars().peekable());
        while let Some(character) = characters.next() {
            let mut then = |next: char| characters.next_if(|it| it.eq_ignore_ascii_case(&next)).is_some();
            template.pieces.push(match character.to_ascii_uppercase() {
                '9' | '0' => Piece::Digit(character == '0'),
                '.' | 'D' => Piece::Point,
                ',' | 'G' => Piece::Separator,
                'S' => Piece::Sign("+", "-"),
                'L' => Piece::Text('$'),
                'M' if then('I') => Piece::Sign(" ", "-"),
                'P' if then('R') => Piece::Sign(" ", ">"),
                'F' if then('M') => {
                    template.is_filled = false;
                    continue;
                }
                '"' => {
                    template.pieces.extend(characters.by_ref().take_while(|it| *it != '"').map(Piece::Text));
                    continue;
                }
                'E' | 'R' | 'T' | 'V' => bail!(NotSupported, "The number template '{text:.80}' is not supported"),
                _ => Piece::Text(character),
            });
        }
        if template.digits(&template.pieces) > Type::MAX_DECIMAL_PRECISION.into() {
            bail!(InvalidFunctionArgument, "A number template has at most 38 digits");
        }
        Ok(template)
    }

    fn halves(&self) -> (&[Piece], &[Piece]) {
        self.pieces.split_at(self.pieces.iter().position(|piece| *piece == Piece::Point).unwrap_or(self.pieces.len()))
    }

    fn digits(&self, pieces: &[Piece]) -> usize {
        pieces.iter().filter(|piece| matches!(piece, Piece::Digit(_))).count()
    }

    /// `value` has the template's scale. One that does not fit is written as hashes.
    fn write(&self, out: &mut String, value: Option<i128>) {
        let (whole, fraction) = self.halves();
        let (count, whole_digits) = (self.digits(&self.pieces), self.digits(whole));
        let digits = value.map(|value| format!("{:0count$}", value.unsigned_abs())).filter(|it| it.len() == count);
        let digits = digits.unwrap_or_else(|| "#".repeat(count)).into_bytes();
        let is_negative = value.is_some_and(|value| value < 0);
        let is_digit = |piece: &&Piece| matches!(piece, Piece::Digit(_));
        let is_shown = |(piece, digit): (&Piece, &u8)| *piece == Piece::Digit(true) || *digit != b'0';
        let marks: Vec<bool> = self.pieces.iter().filter(is_digit).zip(&digits).map(is_shown).collect();
        // A whole number always shows its last digit.
        let first = marks[..whole_digits]
            .iter()
            .position(|it| *it)
            .unwrap_or(whole_digits.saturating_sub(fraction.is_empty().into()));
        let end = if self.is_filled {
            count
        } else {
            marks.iter().rposition(|it| *it).map_or(0, |it| it + 1).max(whole_digits)
        };
        let gap = if self.is_filled { " " } else { "" };
        let mut leading_sign = match self.pieces.iter().rfind(|piece| matches!(piece, Piece::Sign(..))) {
            None => Some((gap, "-")),
            Some(Piece::Sign(_, ">")) => Some((gap, "<")),
            Some(Piece::Sign("+", _))
                if self.pieces.iter().take_while(|it| !is_digit(it)).any(|it| matches!(it, Piece::Sign(..))) =>
            {
                Some(("+", "-"))
            }
            Some(_) => None,
        };
        let mut index = 0;
        for piece in &self.pieces {
            if matches!(piece, Piece::Point) || is_digit(&piece) && index == first {
                out.extend(leading_sign.take().map(|(plus, minus)| if is_negative { minus } else { plus }));
            }
            match *piece {
                Piece::Digit(_) => {
                    if (first..end).contains(&index) {
                        out.push(digits[index].into())
                    } else {
                        out.push_str(gap)
                    }
                    index += 1;
                }
                Piece::Point => out.push('.'),
                Piece::Separator => out.push_str(if index > first { "," } else { gap }),
                Piece::Sign("+", _) if index == 0 => {}
                Piece::Sign(plus, minus) => out.push_str(if is_negative {
                    minus
                } else if plus == " " {
                    gap
                } else {
                    plus
                }),
                Piece::Text(character) => out.push(character),
            }
        }
    }
}

fn write(call: &Call) -> Result<ArrayRef> {
    call.prepared(1, Template::new, |call, template| {
        let places = template.digits(template.halves().1) as u8;
        if let Type::Decimal { scale, .. } = call.argument_types()[0] {
            let values = call.column::<i128>(0)?;
            return call.write(|row, out| {
                template.write(out, decimal::rescale(values.get(row), scale, places));
                Ok(())
            });
        }
        let (values, scaled) = (call.column::<f64>(0)?, decimal::from_double(places));
        call.write(|row, out| {
            template.write(out, scaled(values.get(row)));
            Ok(())
        })
    })
}

fn read_type(arguments: &[Typed]) -> Result<Type> {
    let Some(ScalarValue::Utf8View(Some(text))) = arguments[1].as_constant() else {
        bail!(ExpressionNotConstant, "The template of to_number must be a constant");
    };
    let template = Template::new(text)?;
    let (precision, scale) = (template.digits(&template.pieces).max(1), template.digits(template.halves().1));
    Ok(Type::Decimal { precision: precision as u8, scale: scale as u8 })
}

fn read(call: &Call) -> Result<ArrayRef> {
    let Type::Decimal { precision, scale } = *call.return_type() else {
        bail!(GenericInternalError, "to_number gives a decimal")
    };
    call.map1(|text: &str| {
        let digits: String = text.chars().filter(|it| it.is_ascii_digit() || *it == '.').collect();
        let value = decimal::parse(&digits, scale).and_then(|value| decimal::within_precision(value, precision));
        let value = value.ok_or_else(|| error!(InvalidFunctionArgument, "'{text:.80}' does not fit the template"))?;
        Ok(if text.contains(['-', '<']) { -value } else { value })
    })
}
