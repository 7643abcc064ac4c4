//! The worker's side: answers requests until its parent is gone.

use super::{Reply, Request, frame, unframe};
use crate::toolchain::driver::{self, Gpu};
use anyhow::{Context, Result};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

type Compile<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<u8>>;

/// `scratch` is a folder of this worker's own.
pub fn serve(scratch: &Path, mut compile: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, requests) = std::sync::mpsc::channel();
    let (mut incoming, folder) = (socket.try_clone()?, scratch.to_owned());
    // On a thread of its own, so that even a worker stuck in a kernel ends with its parent.
    std::thread::spawn(move || {
        while unframe::<Request>(&mut incoming).is_ok_and(|request| sender.send(request).is_ok()) {}
        let _ = std::fs::remove_dir_all(folder);
        signal_hook::low_level::exit(0);
    });
    let mut gpu = None;
    for request in requests {
        let reply = reply_to(request, &mut gpu, &mut compile);
        socket.write_all(&frame(&reply.unwrap_or_else(|e| Reply::Trouble(format!("{e:#}"))))?)?;
    }
    Ok(())
}

pub fn replay(path: &Path) -> Result<()> {
    let mut gpu = None;
    let requests: Vec<Request> = unframe(&mut std::fs::File::open(path)?)?;
    let compile = &mut |_: &[u8]| anyhow::bail!("a replay compiles nothing");
    requests.into_iter().try_for_each(|request| reply_to(request, &mut gpu, compile).map(drop))
}

fn reply_to(request: Request, gpu: &mut Option<Gpu>, compile: Compile) -> Result<Reply> {
    Ok(match request {
        Request::Compile(job) => Reply::Compiled(compile(&job)?),
        Request::ListCards => Reply::Cards(driver::cards()?),
        Request::Open(ordinal) => {
            *gpu = Some(Gpu::open(ordinal)?);
            Reply::Opened
        }
        Request::Run { cubin, plan } => {
            Reply::Ran(gpu.as_ref().context("no GPU is open")?.run(&cubin, &plan)?)
        }
    })
}
