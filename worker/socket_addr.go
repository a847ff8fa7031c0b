package worker

import (
	"bytes"
	"net"
)

// An addrPair is the addresses of a connection's two ends. Package net needs 190
// bytes for those of TCP, which would be a third of an idle Conn, so they are packed.
type addrPair struct {
	local, remote packedAddr
	unpacked      *[2]net.Addr // if set, it has both instead
}

// A packedAddr is a *net.TCPAddr that has no zone.
type packedAddr struct {
	ip    [net.IPv6len]byte
	ipLen uint8
	port  uint16
}

func addrsOf(nc net.Conn) addrPair {
	local, localOK := pack(nc.LocalAddr())
	remote, remoteOK := pack(nc.RemoteAddr())
	if localOK && remoteOK {
		return addrPair{local: local, remote: remote}
	}
	return addrPair{unpacked: &[2]net.Addr{nc.LocalAddr(), nc.RemoteAddr()}}
}

func pack(addr net.Addr) (p packedAddr, ok bool) {
	tcp, _ := addr.(*net.TCPAddr)
	if tcp == nil || tcp.Zone != "" {
		return p, false
	}
	p.ipLen = uint8(copy(p.ip[:], tcp.IP))
	p.port = uint16(tcp.Port)
	return p, true
}

func (p *packedAddr) unpack() net.Addr {
	return &net.TCPAddr{IP: bytes.Clone(p.ip[:p.ipLen]), Port: int(p.port)}
}

func (a *addrPair) localAddr() net.Addr {
	if a.unpacked != nil {
		return a.unpacked[0]
	}
	return a.local.unpack()
}

func (a *addrPair) remoteAddr() net.Addr {
	if a.unpacked != nil {
		return a.unpacked[1]
	}
	return a.remote.unpack()
}
