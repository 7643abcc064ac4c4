//! The worker's side: answers requests until its parent is gone.

use super::{Reply, Request, decode, encode};
use crate::toolchain::driver::{self, GpuContext};
use anyhow::{Context, Result};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

type Compile<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<u8>>;

/// `scratch` is this worker's own temporary folder, which it removes on exit.
pub fn serve(scratch: &Path, mut compile: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, requests) = std::sync::mpsc::channel();
    let (mut incoming, folder) = (socket.try_clone()?, scratch.to_owned());
    // Requests are read on another thread, so that even a worker stuck in a kernel exits with its
    // parent.
    std::thread::spawn(move || {
        while decode::<Request>(&mut incoming).is_ok_and(|request| sender.send(request).is_ok()) {}
        let _ = std::fs::remove_dir_all(folder);
        signal_hook::low_level::exit(0);
    });
    let mut gpu = None;
    for request in requests {
        let reply = reply_to(request, &mut gpu, &mut compile);
        socket.write_all(&encode(&reply.unwrap_or_else(|e| Reply::Error(format!("{e:#}"))))?)?;
    }
    Ok(())
}

pub fn replay(path: &Path) -> Result<()> {
    let mut gpu = None;
    let requests: Vec<Request> = decode(&mut std::fs::File::open(path)?)?;
    let compile = &mut |_: &[u8]| anyhow::bail!("a replay compiles nothing");
    requests.into_iter().try_for_each(|request| reply_to(request, &mut gpu, compile).map(drop))
}

fn reply_to(request: Request, gpu: &mut Option<GpuContext>, compile: Compile) -> Result<Reply> {
    Ok(match request {
        Request::Compile(job) => Reply::Compiled(compile(&job)?),
        Request::ListCards => Reply::Cards(driver::cards()?),
        Request::Open(ordinal) => {
            *gpu = Some(GpuContext::open(ordinal)?);
            Reply::Opened
        }
        Request::Run { cubin, plan } => {
            Reply::Ran(gpu.as_ref().context("no GPU is open")?.run(&cubin, &plan)?)
        }
    })
}
