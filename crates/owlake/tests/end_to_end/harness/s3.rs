//! An S3 server on loopback, with one bucket named `lake`. It counts requests and fails on demand.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{fs, io};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::{StreamExt, stream};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use itertools::Itertools;
use s3s::auth::SimpleAuth;
use s3s::dto::{
    AbortMultipartUploadInput, AbortMultipartUploadOutput, CompleteMultipartUploadInput, CompleteMultipartUploadOutput,
    CreateMultipartUploadInput, CreateMultipartUploadOutput, DeleteObjectsInput, DeleteObjectsOutput, ETag,
    ETagCondition, GetObjectInput, GetObjectOutput, HeadObjectInput, HeadObjectOutput, ListObjectsV2Input,
    ListObjectsV2Output, PutObjectInput, PutObjectOutput, StreamingBlob, UploadPartInput, UploadPartOutput,
};
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{S3, S3Request, S3Response, S3Result, s3_error};
use s3s_fs::FileSystem;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::owlake::write_with_folders;

pub struct S3Server {
    // Dropped first, so that nothing serves a folder that is being removed.
    _runtime: Runtime,
    root: TempDir,
    endpoint: String,
    script: Arc<Mutex<Script>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    List,
    Get,
    Head,
    /// Any write, deletions included.
    Put,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Requests {
    pub list: u64,
    pub get: u64,
    pub head: u64,
    pub put: u64,
}

#[derive(Debug, Clone)]
pub enum Fault {
    /// 503, as S3 throttles.
    SlowDown,
    /// 403.
    Denied,
    /// No reply ever comes.
    Stall,
    /// For a GET: the connection breaks halfway through the body.
    CutShort,
    /// For a GET: someone overwrites the object just before it is read.
    Overwrite(Vec<u8>),
    /// For a PUT: the object is stored, but the reply is a 500.
    LostReply,
    /// For a LIST: the last key is missing, and the reply says that it is truncated but has no token.
    NoToken,
    /// Nothing goes wrong, which puts off the faults behind it.
    Spared,
    /// See [`S3Server::hold`].
    Held { arrived: mpsc::Sender<()>, released: CancellationToken },
}

/// Keeps one request waiting until it is dropped.
pub struct Hold {
    arrived: mpsc::Receiver<()>,
    _release: DropGuard,
}

/// What has been asked of the server, and what is to go wrong next.
#[derive(Default)]
struct Script {
    requests: Requests,
    faults: VecDeque<(Method, Fault)>,
    open_uploads: i64,
    bytes_asked: u64,
}

impl S3Server {
    pub const ACCESS_KEY: &str = "test-key";
    pub const OTHER_ACCESS_KEY: &str = "other-key";
    pub const SECRET_KEY: &str = "test-secret";

    pub fn start() -> Self {
        let (root, script) = (TempDir::new().unwrap(), Arc::<Mutex<Script>>::default());
        fs::create_dir(root.path().join("lake")).unwrap();
        let files = FileSystem::new(root.path()).unwrap();
        let mut service = S3ServiceBuilder::new(Store {
            files,
            root: root.path().to_owned(),
            writing: Default::default(),
            script: script.clone(),
        });
        let mut keys = SimpleAuth::from_single(Self::ACCESS_KEY, Self::SECRET_KEY);
        keys.register(Self::OTHER_ACCESS_KEY.to_owned(), Self::SECRET_KEY.into());
        service.set_auth(keys);

        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(serve(listener, service.build()));
        Self { _runtime: runtime, root, endpoint, script }
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Stores `s3://lake/<key>`, without counting a request.
    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) {
        write_with_folders(&self.root.path().join("lake").join(key), content.as_ref());
    }

    /// For a large object that never changes, which would otherwise be hashed for each request.
    pub fn put_once(&self, key: &str, content: &[u8]) {
        self.put(key, content);
        let [bucket, key] = ["lake", key].map(|name| BASE64_URL_SAFE_NO_PAD.encode(name));
        fs::write(self.root.path().join(format!(".bucket-{bucket}.object-{key}.internal.json")), r#"{"e_tag": "1"}"#)
            .unwrap();
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        fs::read(self.root.path().join("lake").join(key)).ok()
    }

    pub fn delete(&self, key: &str) {
        fs::remove_file(self.root.path().join("lake").join(key)).unwrap();
    }

    /// The names of what lies directly in a folder, in order.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.path().join("lake").join(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).sorted().collect()
    }

    /// The requests since the last call, failed ones included.
    pub fn take_requests(&self) -> Requests {
        std::mem::take(&mut self.script.lock().unwrap().requests)
    }

    /// Of objects, since the last call, whether or not the client stayed for them.
    pub fn take_bytes_asked(&self) -> u64 {
        std::mem::take(&mut self.script.lock().unwrap().bytes_asked)
    }

    /// Multipart uploads that were begun, and neither completed nor aborted.
    pub fn open_uploads(&self) -> i64 {
        self.script.lock().unwrap().open_uploads
    }

    /// Makes the next `times` requests of this kind meet the fault.
    pub fn inject(&self, method: Method, fault: Fault, times: usize) {
        self.script.lock().unwrap().faults.extend(std::iter::repeat_n((method, fault), times));
    }

    /// Holds up the next request of this kind.
    pub fn hold(&self, method: Method) -> Hold {
        let ((sender, arrived), released) = (mpsc::channel(), CancellationToken::new());
        self.inject(method, Fault::Held { arrived: sender, released: released.clone() }, 1);
        Hold { arrived, _release: released.drop_guard() }
    }
}

impl Hold {
    #[track_caller]
    pub fn wait_for_request(&self) {
        self.arrived.recv_timeout(Duration::from_secs(120)).expect("the request should come");
    }
}

impl Requests {
    pub fn total(self) -> u64 {
        self.list + self.get + self.head + self.put
    }
}

async fn serve(listener: TcpListener, service: S3Service) {
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
    }
}

/// `s3s-fs`, plus what S3 does and it does not: ETags in listings, `If-Match` on reads, and atomic conditional writes.
struct Store {
    files: FileSystem,
    root: PathBuf,
    writing: tokio::sync::Mutex<()>,
    script: Arc<Mutex<Script>>,
}

impl Store {
    /// Counts a request and applies its fault, or returns a fault that is particular to its method.
    async fn receive(&self, method: Method) -> S3Result<Option<Fault>> {
        let fault = {
            let Script { requests, faults, .. } = &mut *self.script.lock().unwrap();
            match method {
                Method::List => requests.list += 1,
                Method::Get => requests.get += 1,
                Method::Head => requests.head += 1,
                Method::Put => requests.put += 1,
            }
            faults.iter().position(|(target, _)| *target == method).and_then(|index| faults.remove(index))
        };
        match fault.map(|(_, fault)| fault) {
            Some(Fault::SlowDown) => Err(s3_error!(SlowDown)),
            Some(Fault::Denied) => Err(s3_error!(AccessDenied)),
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::Held { arrived, released }) => {
                arrived.send(()).ok();
                released.cancelled().await;
                Ok(None)
            }
            other => Ok(other),
        }
    }

    async fn etag(&self, request: &S3Request<ListObjectsV2Input>, key: String) -> S3Result<Option<ETag>> {
        let head = request.clone().map_input(|list| HeadObjectInput { bucket: list.bucket, key, ..Default::default() });
        Ok(self.files.head_object(head).await?.output.e_tag)
    }
}

#[async_trait::async_trait]
impl S3 for Store {
    async fn list_objects_v2(
        &self,
        request: S3Request<ListObjectsV2Input>,
    ) -> S3Result<S3Response<ListObjectsV2Output>> {
        let fault = self.receive(Method::List).await?;
        let mut response = self.files.list_objects_v2(request.clone()).await?;
        for object in response.output.contents.iter_mut().flatten() {
            object.e_tag = self.etag(&request, object.key.clone().unwrap()).await?;
        }
        if let Some(Fault::NoToken) = fault {
            response.output.contents.as_mut().and_then(Vec::pop);
            (response.output.is_truncated, response.output.next_continuation_token) = (Some(true), None);
        }
        Ok(response)
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> S3Result<S3Response<PutObjectOutput>> {
        let fault = self.receive(Method::Put).await?;
        let _turn = self.writing.lock().await;
        let response = self.files.put_object(request).await?;
        if let Some(Fault::LostReply) = fault { Err(s3_error!(InternalError)) } else { Ok(response) }
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> S3Result<S3Response<CreateMultipartUploadOutput>> {
        self.receive(Method::Put).await?;
        self.script.lock().unwrap().open_uploads += 1;
        self.files.create_multipart_upload(request).await
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> S3Result<S3Response<UploadPartOutput>> {
        self.receive(Method::Put).await?;
        self.files.upload_part(request).await
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> S3Result<S3Response<CompleteMultipartUploadOutput>> {
        self.receive(Method::Put).await?;
        self.script.lock().unwrap().open_uploads -= 1;
        self.files.complete_multipart_upload(request).await
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> S3Result<S3Response<AbortMultipartUploadOutput>> {
        self.receive(Method::Put).await?;
        self.script.lock().unwrap().open_uploads -= 1;
        self.files.abort_multipart_upload(request).await
    }

    async fn delete_objects(
        &self,
        request: S3Request<DeleteObjectsInput>,
    ) -> S3Result<S3Response<DeleteObjectsOutput>> {
        self.receive(Method::Put).await?;
        self.files.delete_objects(request).await
    }

    async fn get_object(&self, request: S3Request<GetObjectInput>) -> S3Result<S3Response<GetObjectOutput>> {
        let fault = self.receive(Method::Get).await?;
        if let Some(Fault::Overwrite(content)) = &fault {
            fs::write(self.root.join(&request.input.bucket).join(&request.input.key), content).unwrap();
        }
        let expected = request.input.if_match.clone().and_then(ETagCondition::into_etag);
        let mut response = self.files.get_object(request).await?;
        if expected.is_some() && expected != response.output.e_tag {
            return Err(s3_error!(PreconditionFailed));
        }
        self.script.lock().unwrap().bytes_asked += response.output.content_length.unwrap() as u64;
        if let Some(Fault::CutShort) = fault {
            response.output.body = Some(cut_short(response.output.body.take().unwrap()).await);
        }
        Ok(response)
    }

    async fn head_object(&self, request: S3Request<HeadObjectInput>) -> S3Result<S3Response<HeadObjectOutput>> {
        self.receive(Method::Head).await?;
        self.files.head_object(request).await
    }
}

async fn cut_short(mut body: StreamingBlob) -> StreamingBlob {
    let mut content = Vec::new();
    while let Some(chunk) = body.next().await {
        content.extend(chunk.unwrap());
    }
    content.truncate(content.len() / 2);
    // Yielding lets the first half go out before the failure closes the connection.
    let failure = async {
        tokio::task::yield_now().await;
        Err(io::Error::from(io::ErrorKind::ConnectionReset))
    };
    StreamingBlob::wrap(stream::iter([Ok(content.into())]).chain(stream::once(failure)))
}
