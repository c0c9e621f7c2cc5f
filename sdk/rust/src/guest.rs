//! The exported batch interface, on top of a [`Lexicon`]'s per-resource functions.

use std::marker::PhantomData;
use std::rc::Rc;

use crate::wit::exports::lectern::lexicon::reconciler::{self, Guest};
use crate::wit::lectern::lexicon::{broker, types};
use crate::{Context, Inspection, Lexicon, Problem, Result, Subject, batch, log};

pub trait Definition {
    fn lexicon() -> Lexicon;
}

pub struct Adapter<D>(PhantomData<D>);

/// Returns the lexicon and a way to wrap this call's handles.
fn enter<D: Definition>(context: reconciler::Context) -> (Lexicon, impl Fn(broker::Subject) -> Subject) {
    // Not every target has a standard error.
    std::panic::set_hook(Box::new(|panic| log(&panic.to_string())));
    let config = serde_json::from_str(&context.config).expect("the host sends valid JSON");
    let context =
        Rc::new(Context { stack: context.stack, environment: context.environment, lexicon: context.lexicon, config });
    (D::lexicon(), move |handle| Subject::new(handle, context.clone()))
}

fn run_one<T: 'static>(future: impl Future<Output = T> + 'static) -> T {
    batch::run([future]).remove(0)
}

impl<D: Definition> Guest for Adapter<D> {
    fn describe() -> String {
        D::lexicon().manifest().to_string()
    }

    fn inspect(context: reconciler::Context, subjects: Vec<broker::Subject>) -> Vec<Result<Inspection>> {
        let (lexicon, wrap) = enter::<D>(context);
        subjects.into_iter().map(wrap).map(|mut subject| (lexicon.handlers(&mut subject)?.inspect)(&subject)).collect()
    }

    fn plan(context: reconciler::Context, subjects: Vec<broker::Subject>) -> Vec<Result<types::Planned>> {
        let (lexicon, wrap) = enter::<D>(context);
        batch::run(subjects.into_iter().map(wrap).map(|mut subject| {
            let handlers = lexicon.handlers(&mut subject);
            async move { Ok((handlers?.plan)(subject).await?.into()) }
        }))
    }

    fn apply(context: reconciler::Context, work: Vec<(broker::Subject, types::Change)>) {
        let (lexicon, wrap) = enter::<D>(context);
        batch::run(work.into_iter().map(|(handle, change)| {
            let mut subject = wrap(handle);
            let handlers = lexicon.handlers(&mut subject);
            async move {
                let outcome = async { (handlers?.apply)(subject.clone(), change.into()).await }.await;
                subject.handle().finish(outcome.map(types::Outcome::from).as_ref());
            }
        }));
    }

    fn outputs(context: reconciler::Context, subjects: Vec<broker::Subject>) -> Vec<Result<types::Value>> {
        let (lexicon, wrap) = enter::<D>(context);
        batch::run(subjects.into_iter().map(wrap).map(|mut subject| {
            let handlers = lexicon.handlers(&mut subject);
            async move { Ok((handlers?.outputs)(subject).await?.into()) }
        }))
    }

    fn discover(context: reconciler::Context, scope: broker::Subject) -> Result<Vec<reconciler::Owned>> {
        let (lexicon, wrap) = enter::<D>(context);
        let discover =
            lexicon.discover.ok_or_else(|| Problem::invalid("this lexicon cannot list what a stack owns"))?;
        let found = run_one(discover(wrap(scope)))?.into_iter();
        Ok(found
            .map(|owned| reconciler::Owned {
                kind: owned.kind,
                claim: owned.claim,
                declaration: owned.declaration.into(),
                recorded: owned.recorded.into(),
            })
            .collect())
    }

    fn convert(context: reconciler::Context, scope: broker::Subject, path: String) -> Result<String> {
        let (lexicon, wrap) = enter::<D>(context);
        let convert = lexicon.convert.ok_or_else(|| Problem::invalid("this lexicon has nothing to import"))?;
        Ok(run_one(convert(wrap(scope), path))?.to_string())
    }
}
