//! Where the client connects: a Unix socket in a private folder, or loopback TCP on Windows.

#[cfg(not(unix))]
pub use tcp::Listener;

#[cfg(unix)]
pub use unix::Listener;

#[cfg(unix)]
mod unix {
    use std::fs::Permissions;
    use std::io;
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    use tempfile::TempDir;
    use tokio::net::{UnixListener, UnixStream};

    pub struct Listener {
        socket: UnixListener,
        /// As the handshake gives it.
        pub address: String,
        _folder: TempDir,
    }

    impl Listener {
        /// Whether only this user can connect.
        pub const IS_PRIVATE: bool = true;

        pub async fn bind() -> io::Result<Self> {
            // A socket's path holds about 100 bytes, which TMPDIR alone can exceed.
            Self::bind_in(&std::env::temp_dir()).or_else(|_| Self::bind_in(Path::new("/tmp")))
        }

        fn bind_in(parent: &Path) -> io::Result<Self> {
            let folder = tempfile::Builder::new()
                .prefix("gpufleet-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            let path = folder.path().join("socket");
            let path = path
                .to_str()
                .filter(|path| !path.contains(['|', '\n']))
                .ok_or_else(|| io::Error::other("the path cannot be written in the handshake"))?;
            Ok(Self { socket: UnixListener::bind(path)?, address: format!("unix|{path}"), _folder: folder })
        }

        pub async fn accept(&self) -> io::Result<UnixStream> {
            Ok(self.socket.accept().await?.0)
        }
    }
}

#[cfg(any(not(unix), test))]
mod tcp {
    use std::io;
    use std::net::Ipv4Addr;

    use tokio::net::{TcpListener, TcpStream};

    pub struct Listener {
        socket: TcpListener,
        /// As the handshake gives it.
        pub address: String,
    }

    impl Listener {
        /// Whether only this user can connect.
        #[cfg(not(unix))]
        pub const IS_PRIVATE: bool = false;

        pub async fn bind() -> io::Result<Self> {
            let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            Ok(Self { address: format!("tcp|{}", socket.local_addr()?), socket })
        }

        pub async fn accept(&self) -> io::Result<TcpStream> {
            let (stream, _) = self.socket.accept().await?;
            // Without this, every call stalls for 40 ms.
            stream.set_nodelay(true)?;
            Ok(stream)
        }
    }

    #[tokio::test]
    async fn tcp_is_on_loopback_and_does_not_delay() {
        let listener = Listener::bind().await.unwrap();
        let address = listener.address.strip_prefix("tcp|").unwrap();
        assert!(address.starts_with("127.0.0.1:"));
        let _client = TcpStream::connect(address).await.unwrap();
        assert!(listener.accept().await.unwrap().nodelay().unwrap());
    }
}
