"""Crash text in each form, with the lines around its frames that the form also reads."""

_ID = "ab" * 20
MAPS = "00400000-00500000 r-xp 00001000 08:01 1234    /srv/app\n"
SAMPLES = {
    "sanitizer": f"    #0 0x401234  (/srv/app+0x1234) (BuildId: {_ID})\n"
    "\x1b[1m    #1 <null> <null> (app (deleted)+0x1240)\x1b[0m\r\n"
    "SUMMARY: AddressSanitizer: SEGV (/srv/app+0x1234)\n",
    "android": f"*** *** ***\n#00 pc 0000000000001234  /a.apk!lib.so (main+9) (BuildId: {_ID})\n"
    f"#01 pc 1240  /bin/app\n  00400000-00401fff r-x 0 2000  /bin/app (BuildId: {_ID})\n",
    "glibc": "/srv/app(+0x1295)[0x401295]\n/lib/libc.so.6(+0x3c050)[0x7f3c050]\n"
    "app(main+0x85) [0x401285]\napp[0x401286]\n[0x401287]\n"
    "db: clerk [local] SELECT(f(int)+0x85)[0x401285]\n 3: (f()+0x1) [0x401285]\n",
    "rust": "   0:     0x401234 - <unknown>\n   1:     0x7f3c050 - __restore_rt\n"
    "   2:     0x401240 - <unknown>\n",
    "systemd": f"Process 7 (app) dumped core.\nModule /srv/app with build-id {_ID}\n"
    "#0  0x0000000000401234 n/a (app + 0x1234)\n#1  0x0000000000401240 n/a (app + 0x1240)\n",
    "systemtap": " 0xffffffff81000010 : twin+0x10/0x20 [kernel]\n 0x401230 (inexact)\n"
    " 0x401234 : main+0x1c/0x40 [/srv/app]\n 0x401240 [/srv/app+0x1240/0x2000]\n",
    "kernel": f"[ cut here ]\nCPU: 0 PID: 1 Comm: sh Not tainted 6.1.0 #1 {_ID}\n"
    f"RIP: 0010:twin+0x4/0x20 [xfs {_ID}]\n[ 1.5]  ? twin+0x8/0x10\n other+0x1/0x30 (P)\n",
    "perf": f"a 7 1.000001: PERF_RECORD_MMAP2 7/7: [0x400000(0x2000) @ 0 <{_ID}>]: r-xp /srv/app\n"
    "app 7 1.000002: 250000 cpu-clock: \n\tffffffff81000010 twin+0x10 ([kernel.kallsyms])\n"
    "\t    1234 [unknown] (/srv/app)\n  a.c:3\n\t    1240 [unknown] (/srv/app)\n\n"
    "app 7 1.000003: 250000 cpu-clock:  401234 [unknown] (/srv/app)\n",
    "segfault": "a[7]: segfault at 0 ip 00401234 sp 00007ffc0 error 6 in a[1234,401000+1000]\n"
    "traps: a b[7] trap int3 ip:401234 sp:7ffc0 error:0 in a b[400000+2000]\n",
    "glog": "PC: @           0x401234  (unknown)  (unknown)\n    @           0x401240 (unknown)\n"
    "    @           0x401250        144  main\n",
    "llvm": " #0 0x0000000000401234 f(int) (/srv/a (b)/app+0x1234)\n"
    "1  app       0x0000000000401240 f(int) + 54\n2  libc.so.6 0x00007f63ba25b050\n",
    "chromium": "#0 0x55e819bb2 (/opt/chrome+0xa6a3bb1)\n#1 0x000000401240 <unknown>\n",
    "markup": f"{{{{{{module:0:/srv/app:elf:{_ID}}}}}}}\n"
    "{{{mmap:0x401000:0x1000:load:0:rx:0x1000}}}\n{{{bt:0:0x401234:pc}}}\n{{{bt:1:0x401240}}}\n"
    "at {{{pc:0x401234}}}\n{{{reset}}}\n",
    "hotspot": "C  [libzip.so+0x1234]  inflate+0x1c\nV  [libjvm.so+0x1240]\nNative frames:\n",
    "general": "#01: ???[/usr/lib/libxul.so +0x1234]\n2: /bin/X (0x400000+0x1240) [0x401240]\n"
    " 3# 0x0000000000401250 in ./app\n#4 0x401260 app+0x1260\n/lib/libc.so.6+0x3c050\n",
}
