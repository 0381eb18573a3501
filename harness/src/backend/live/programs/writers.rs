//! Who was still writing where when the trial ended, and so may have had samples in a buffer.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{Pid, getpgid};

#[derive(Default)]
pub struct Writers {
    by_file: HashMap<PathBuf, Vec<Pid>>,
    /// Those whose standard output is a pipe, by their process group.
    into_pipes: HashMap<Pid, Vec<Pid>>,
}

impl Writers {
    pub fn among(processes: &[Pid]) -> Self {
        let mut writers = Self::default();
        for &process in processes {
            let descriptors = fs::read_dir(format!("/proc/{process}/fd"));
            for descriptor in descriptors.into_iter().flatten().flatten() {
                let Ok(target) = descriptor.path().read_link() else {
                    continue;
                };

                if target.is_absolute() {
                    writers.by_file.entry(target).or_default().push(process);
                } else if descriptor.file_name() == "1"
                    && let Ok(group) = getpgid(Some(process))
                {
                    writers.into_pipes.entry(group).or_default().push(process);
                }
            }
        }
        writers
    }

    /// A process that exits in good order has flushed its buffers. A shell that opened the file for it has none.
    pub fn on_orderly_exit(&mut self, process: Pid) {
        self.by_file
            .retain(|_, holders| !holders.contains(&process));
        for writers in self.into_pipes.values_mut() {
            writers.retain(|&writer| writer != process);
        }
    }

    pub fn include_one_to(&self, file: &Path) -> bool {
        file.canonicalize()
            .is_ok_and(|file| self.by_file.contains_key(&file))
    }

    pub fn include_a_pipeline_in(&self, group: Pid) -> bool {
        self.into_pipes
            .get(&group)
            .is_some_and(|writers| !writers.is_empty())
    }
}
