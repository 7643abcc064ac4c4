//! The worker's side: answers requests until its parent is gone.

use super::{Reply, Request, frame, unframe};
use crate::gpu::{self, Gpu};
use crate::toolkit::nvrtc::Nvrtc;
use anyhow::{Context, Result};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

#[derive(Default)]
struct Loaded {
    nvrtc: Option<Nvrtc>,
    gpu: Option<Gpu>,
}

/// `scratch` is a folder of this worker's own.
pub fn serve(scratch: &Path) -> Result<()> {
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, requests) = std::sync::mpsc::channel();
    let (mut incoming, folder) = (socket.try_clone()?, scratch.to_owned());
    // On a thread of its own, so that even a worker stuck in a kernel ends with its parent.
    std::thread::spawn(move || {
        while unframe::<Request>(&mut incoming).is_ok_and(|request| sender.send(request).is_ok()) {}
        let _ = std::fs::remove_dir_all(folder);
        signal_hook::low_level::exit(0);
    });
    let mut loaded = Loaded::default();
    for request in requests {
        let reply = loaded.answer(request, scratch);
        socket.write_all(&frame(&reply.unwrap_or_else(|e| Reply::Trouble(format!("{e:#}"))))?)?;
    }
    Ok(())
}

pub fn replay(path: &Path) -> Result<()> {
    let mut loaded = Loaded::default();
    let requests: Vec<Request> = unframe(&mut std::fs::File::open(path)?)?;
    requests.into_iter().try_for_each(|request| loaded.answer(request, Path::new(".")).map(drop))
}

impl Loaded {
    fn answer(&mut self, request: Request, scratch: &Path) -> Result<Reply> {
        Ok(match request {
            Request::Compile(job) => {
                let nvrtc = match &mut self.nvrtc {
                    Some(nvrtc) => nvrtc,
                    unloaded => unloaded.insert(Nvrtc::load(&job)?),
                };
                Reply::Compiled(nvrtc.compile(&job, scratch)?)
            }
            Request::ListCards => Reply::Cards(gpu::cards()?),
            Request::Open(ordinal) => {
                self.gpu = Some(Gpu::open(ordinal)?);
                Reply::Opened
            }
            Request::Run { cubin, plan } => {
                Reply::Ran(self.gpu.as_ref().context("no GPU is open")?.run(&cubin, &plan)?)
            }
        })
    }
}
