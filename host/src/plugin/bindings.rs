//! The code that wasmtime generates from `wit/`.

#![allow(unsafe_code)]

pub mod rule {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "rule",
        imports: {
            "labgate:plugin/rules.[method]plan.observe": async | trappable,
            "labgate:plugin/rules.[method]plan.history": async | trappable,
            "labgate:plugin/rules.[method]plan.time-on": async | trappable,
            "labgate:plugin/rules.[method]plan.reach": async | trappable,
            default: trappable,
        },
        exports: { default: async },
        with: {
            "labgate:plugin/model.instrument": crate::plugin::handles::InstrumentHandle,
            "labgate:plugin/model.step": crate::plugin::handles::StepHandle,
            "labgate:plugin/rules.bench": crate::plugin::handles::BenchView,
            "labgate:plugin/rules.plan": crate::plugin::handles::PlanHandle,
            "labgate:plugin/rules.verdict": labgate_model::Verdict,
        },
    });
}

pub mod watch {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "watch",
        imports: { default: trappable },
        exports: { default: async },
        with: {
            "labgate:plugin/types": super::types,
            "labgate:plugin/model": super::model,
            "labgate:plugin/rules": super::rules,
            "labgate:plugin/watches.moment": crate::plugin::handles::MomentHandle,
            "labgate:plugin/watches.demand": crate::plugin::handles::DemandHandle,
        },
    });
}

pub mod driver {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "driver",
        imports: { default: async | trappable },
        exports: { default: async },
        with: {
            "labgate:plugin/types": super::types,
            "labgate:plugin/model": super::model,
            "labgate:plugin/drivers.link": crate::plugin::handles::LinkHandle,
            "labgate:plugin/artifacts.artifact": crate::plugin::handles::ArtifactHandle,
            "labgate:plugin/drivers.draft": crate::plugin::handles::Draft,
        },
    });
}

pub use driver::labgate::plugin::{artifacts, drivers, opcua, scpi};
pub use rule::labgate::plugin::{model, rules, types};
pub use watch::labgate::plugin::watches;
