//! What nodes and pods boot from: AMIs, launch templates and container images.

mod ami;
mod ami_type;
mod boot_options;
pub mod console;
mod container;
mod launch_template;
mod lineage;

pub(crate) use self::ami_type::LAST_OF_AL2;
pub use self::{
    ami::{Ami, Candidate},
    ami_type::{AmiType, Channel, Family},
    boot_options::BootOption,
    container::{EcrRepository, Image, Images, NotAnImage},
    launch_template::{Likeness, TemplateRef, TemplateVersion, version_with},
    lineage::Lineage,
};
