//! Joins the SDK's traits to the WIT worlds. Only `export!` uses this.

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::reader::Session;
use crate::{Adapter, Failure, Manifest, ProcessSpec, Reader, Request};
use declaring::exports::par5::adapter::declarations;
use reading::exports::par5::adapter::{output, planner};

/// Only this world's description is used: two worlds in one crate cannot both have public macros, so an adapter with no
/// reader exports the other world's planner, which is the same interface.
#[allow(unsafe_code, unused, clippy::all, clippy::pedantic)]
pub mod plain {
    wit_bindgen::generate!({ world: "adapter" });
}

#[allow(unsafe_code, clippy::all, clippy::pedantic)]
pub mod reading {
    wit_bindgen::generate!({
        world: "reading-adapter",
        pub_export_macro: true,
        export_macro_name: "export",
        additional_derives: [PartialEq],
    });
}

#[allow(unsafe_code, clippy::all, clippy::pedantic)]
pub mod declaring {
    wit_bindgen::generate!({ world: "declaring", pub_export_macro: true, export_macro_name: "export" });
}

pub struct Component<A, R>(PhantomData<(A, R)>);

impl<A: Adapter, R> planner::Guest for Component<A, R> {
    fn describe() -> Manifest {
        A::describe()
    }

    fn plan(request: Request) -> Result<ProcessSpec, String> {
        A::plan(request)
    }
}

impl<A: Adapter, R> declarations::Guest for Component<A, R> {
    fn declare() -> Vec<(String, String)> {
        A::declare().into_iter().map(|(key, value)| (key.into(), value.into())).collect()
    }
}

impl<A: Adapter, R: Reader> output::Guest for Component<A, R> {
    type Reader = Resource<R>;
}

pub struct Resource<R>(RefCell<Session<R>>);

impl<R: Reader> output::GuestReader for Resource<R> {
    fn new(request: Request) -> Self {
        Self(RefCell::new(Session::new(&request)))
    }

    fn line(&self, source: output::Source, text: String) -> Vec<output::Event> {
        self.0.borrow_mut().line(source, &text)
    }

    fn finish(&self, exit_code: Option<i32>) -> Result<String, Failure> {
        self.0.borrow_mut().finish(exit_code)
    }
}
