//! One CEL expression over an object, fenced so that no text and no object can bring the agent down.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr};
use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

use super::readers;
use super::readers::to_cel;
use crate::bundle::redact::shorten;

const LENGTH_LIMIT: usize = 4096;
/// Evaluation recurses once per level, on the caller's stack.
const DEPTH_LIMIT: u16 = 32;
/// The parser recurses along chains of operators before the depth can be measured.
const PARSER_STACK: usize = 128 << 20;
/// The interpreter's errors quote their operands in full.
const CAUSE_LIMIT: usize = 300;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // Fails only on a name that is declared twice, which a test rules out.
    let _ = cel::extensions::strings(&mut environment);
    Arc::new(environment)
});

pub enum ExpressionError {
    /// The object does not have this field, or not yet.
    Absent(String),
    Broken(String),
}

#[derive(Debug)]
pub struct Expression {
    /// The key of the rule under which it was written.
    key: &'static str,
    tree: IdedExpr,
    variables: Vec<String>,
}

impl Expression {
    pub fn compile(key: &'static str, source: &str) -> Result<Self, String> {
        if source.len() > LENGTH_LIMIT {
            return Err(format!("`{key}` is longer than {LENGTH_LIMIT} bytes"));
        }
        let source = source.to_owned();
        let parse = move || {
            let parser = ENVIRONMENT.parser().max_recursion_depth(DEPTH_LIMIT);
            let tree = parser.parse(&source).map_err(|cause| shorten(&cause.to_string(), CAUSE_LIMIT))?;
            if fits(&tree, DEPTH_LIMIT) { Ok(tree) } else { Err(format!("it nests deeper than {DEPTH_LIMIT} levels")) }
        };
        let tree = std::thread::Builder::new()
            .stack_size(PARSER_STACK)
            .spawn(parse)
            .map_err(|cause| format!("the parser cannot start: {cause}"))?
            .join()
            .unwrap_or_else(|_| Err("the parser cannot read it".into()))
            .map_err(|cause| format!("`{key}` is not valid CEL: {cause}"))?;
        let variables = tree.references().variables().into_iter().map(str::to_owned).collect();
        Ok(Self { key, tree, variables })
    }

    pub fn holds(&self, object: &Arc<Value>) -> Result<bool, ExpressionError> {
        match self.evaluate(object)? {
            cel::Value::Bool(answer) => Ok(answer),
            other => Err(self.broken(&format!("it gives {}, not bool", other.type_of()))),
        }
    }

    pub fn text(&self, object: &Arc<Value>) -> Result<String, ExpressionError> {
        match self.evaluate(object)? {
            cel::Value::String(text) => Ok(text.to_string()),
            other => Err(self.broken(&format!("it gives {}, not string", other.type_of()))),
        }
    }

    fn evaluate(&self, object: &Arc<Value>) -> Result<cel::Value, ExpressionError> {
        let run = || {
            let mut context = Context::with_env(ENVIRONMENT.clone());
            for name in &self.variables {
                if let Some(value) = if name == "self" { Some(&**object) } else { object.get(name) } {
                    context.add_variable_from_value(name.as_str(), to_cel(value));
                }
            }
            readers::declare(&mut context, object);
            context.resolve(&self.tree)
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(ExecutionError::NoSuchKey(name))) => Err(ExpressionError::Absent(name.to_string())),
            Ok(Err(ExecutionError::UndeclaredReference(name))) if self.variables.contains(&name) => {
                Err(ExpressionError::Absent(name.to_string()))
            }
            Ok(Err(ExecutionError::IndexOutOfBounds(_))) => Err(ExpressionError::Absent("at that index".into())),
            Ok(Err(cause)) => Err(self.broken(&cause.to_string())),
            Err(_) => Err(self.broken("the interpreter crashed")),
        }
    }

    fn broken(&self, cause: &str) -> ExpressionError {
        ExpressionError::Broken(format!("`{}`: {}", self.key, shorten(cause, CAUSE_LIMIT)))
    }
}

fn fits(tree: &IdedExpr, levels: u16) -> bool {
    let Some(levels) = levels.checked_sub(1) else { return false };
    let below = |child: &IdedExpr| fits(child, levels);
    let entry_fits = |entry: &EntryExpr| match entry {
        EntryExpr::StructField(field) => below(&field.value),
        EntryExpr::MapEntry(pair) => below(&pair.key) && below(&pair.value),
    };
    match &tree.expr {
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => true,
        Expr::Select(select) => below(&select.operand),
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).all(below),
        Expr::List(list) => list.elements.iter().all(below),
        Expr::Map(map) => map.entries.iter().all(|entry| entry_fits(&entry.expr)),
        Expr::Struct(fields) => fields.entries.iter().all(|entry| entry_fits(&entry.expr)),
        Expr::Comprehension(it) => {
            [&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result].into_iter().all(below)
        }
    }
}
